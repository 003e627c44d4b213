"""qwen-code."""

import sys
from posixpath import dirname, join

from hstar.clients.base import Client, OwnCompaction
from hstar.clients.setup import HUGE_WINDOW, Launch, LaunchError, Overrides, laid_over
from hstar.jsonio import Json

_SYSTEM_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"


class QwenCode(Client):
    name = "qwen-code"
    programs = ("qwen",)
    own_compaction = OwnCompaction(
        "qwencode",
        "Got it. Thanks for the additional context!",
        "raise model.generationConfig.contextWindowSize in settings.json",
    )
    usual_head = 17_000
    lean_loss = "subagents, goals and skills"

    def set_up(self, launch: Launch) -> Overrides:
        never = {"toolResultsThresholdMinutes": -1, "toolResultsTotalCharsThreshold": -1}
        ours: Json = {
            "security": {"auth": {"selectedType": "openai"}},
            "model": {"name": launch.model, "generationConfig": {"contextWindowSize": HUGE_WINDOW}},
            "context": {"clearContextOnIdle": never},
        }
        if launch.lean:
            ours["tools"] = {"exclude": ["agent", "list_agents", "skill", "get_goal", "update_goal"]}
        # Only the system's settings outrank the user's. An administrator's must stay in force beside ours.
        variable, defaults = "QWEN_CODE_SYSTEM_SETTINGS_PATH", "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
        system = launch.environ.get(variable) or f"{_SYSTEM_FOLDER}/settings.json"
        try:
            theirs = launch.files.read(system)
        except OSError as error:
            raise LaunchError(f"hstar adds to {system}, which it cannot read: {error.strerror}.") from None
        return Overrides(
            variables={
                variable: launch.files.write("settings.json", laid_over(theirs, system, ours)),
                # Or it would look for them beside our file.
                defaults: launch.environ.get(defaults) or join(dirname(system), "system-defaults.json"),
                "OPENAI_MODEL": launch.model,
            },
        )
