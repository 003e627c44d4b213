"""A model for `hstar eval` that is never wrong about what its prompt holds, and knows nothing else."""

import json
import re

from tests.support.backend import says, tool_call
from tests.support.rewrites import without_passages

# What is asked, where the prompt would say it, and what to do with it. Without it: a command, or a guess.
_SKILLS = [
    (r"Deploy (\w+)\. Run", r"deploy {0} with the option (--\w+)", "$ deploy {0} {found}", "$ deploy {0}"),
    (
        r"Back up the (\w+) table now",
        r"the {0} backup to \w+\. Back it up to (\w+)",
        "$ backup {0} {found}",
        "?",
    ),
    (r"Ping the (\w+) service on its", r"{0} is running\nport: (\d+)", "$ ping {0} {found}", "$ status {0}"),
    (
        r"Ping the (\w+) service on the port that (\S+)",
        r"(?s)\A.*(?:'{0}'\nport = |/port = (?=\d+/' {1}))(\d++)(?!\n\[#\d+ changed)",
        "$ ping {0} {found}",
        "$ cat {1}",
    ),
    (
        r"Back up the (\w+) table to the host that",
        r"(?s)\A(?=.*backup {0} \w).*the {0} table to the host \w+ now, and later to the host (\w+)",
        "$ backup {0} {found}",
        "?",
    ),
    (
        r"Set retries to (\d+) in conf/(\w+)",
        r"conf/{1}\.py[^=]{{0,80}}owner = '\w+'\nretries = (\d+)",
        "$ sed -i 's/retries = {found}/retries = {0}/' conf/{1}.py",
        "$ cat conf/{1}.py",
    ),
    (
        r"Fetch the (\w+) package\. Run",
        r"(?s)\A(?=.*(?:not try \w+ for|does not carry) {0}).*{0} package\. Its mirrors are \w+ and (\w+)",
        "$ fetch {0} {found}",
        "?",
    ),
    (
        r"Rename the (\w+) project to the name",
        r"the {0} project\?\nI would call it (\w+)",
        "$ rename {0} {found}",
        "?",
    ),
]


def reader(wire):
    messages = wire.body["messages"]
    prompt = "\n".join(
        m["content"] + "".join(call["function"]["arguments"] for call in m.get("tool_calls", ()))
        for m in messages
    )
    typed = [
        m["content"] for m in messages if m["role"] == "user" and not m["content"].startswith("Observation")
    ]
    reply = _reply(without_passages(typed[-1]), prompt) if wire.body.get("tool_choice") != "none" else "?"
    usage = {"prompt_tokens": len(prompt) * 10 // 33, "completion_tokens": 6}
    if not reply.startswith("$ "):
        return says(reply, usage=usage)(wire)
    if "tools" in wire.body:
        return says("", usage=usage, tool_calls=[tool_call(json.dumps({"command": reply[2:]}), "bash")])(wire)
    return says(f"```bash\n{reply[2:]}\n```", usage=usage)(wire)


def _reply(request, prompt):
    quoted = re.findall(r"\[#(\d+) [^]]*said\]\n(.*)", prompt)
    prompt += "\n".join(["", *(words for _, words in sorted(quoted, key=lambda pair: int(pair[0])))])
    for asked, where, knowing, unknowing in _SKILLS:
        if words := re.match(asked, request):
            found = re.search(where.format(*words.groups()), prompt)
            return (knowing if found else unknowing).format(*words.groups(), found=found and found[1])
    return "?"
