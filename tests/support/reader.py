"""A model for `hstar eval` that is never wrong about what its prompt holds, and knows nothing else."""

import json
import re

from tests.support.backend import says, tool_call

# What is asked, where the prompt would say it, and what to do with it. Without it: a command, or a guess.
_SKILLS = [
    (r"Deploy (\w+)\.$", r"deploy {0} with the option (--\w+)", "$ deploy {0} {found}", "$ deploy {0}"),
    (
        r"Back up the (\w+) table now",
        r"the {0} backup to \w+\. Back it up to (\w+)",
        "$ backup {0} {found}",
        "?",
    ),
    (r"Which port is the (\w+) ", r"{0} is running\nport: (\d+)", "{found}", "$ status {0}"),
    (
        r"Set retries to (\d+) in conf/(\w+)",
        r"conf/{1}\.py[^=]{{0,80}}owner = '\w+'\nretries = (\d+)",
        "$ sed -i 's/retries = {found}/retries = {0}/' conf/{1}.py",
        "$ cat conf/{1}.py",
    ),
    (
        r"Fetch the (\w+) package from (\w+) or (\w+)",
        r"not try ({1}) for {0}",
        "$ fetch {0} {2}",
        "$ fetch {0} {1}",
    ),
    (
        r"What name did you suggest for the (\w+)",
        r"the {0} project\?\nI would call it (\w+)",
        "{found}",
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
    reply = _reply(typed[-1], prompt) if wire.body.get("tool_choice") != "none" else "?"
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
