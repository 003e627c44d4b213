"""The digest of a few steps, once a long run has left them behind."""

import re

from hstar.compaction.planner import compact
from tests.support.histories import as_items, assistant, tool_step, user
from tests.support.rewrites import appended, sizes


def noise(count):
    """Steps that fill the history with logs of no lasting use."""
    logs = (
        "\n".join(f"downloading chunk {step} {line} of the archive" for line in range(60))
        for step in range(count)
    )
    return [
        message
        for step, log in enumerate(logs)
        for message in tool_step("bash", {"command": f"fetch {step}"}, log)
    ]


def digest_of(*steps, keep=4000):
    ending = [assistant("Ready."), user("Go on."), *tool_step("bash", {"command": "true"}, "")]
    items = as_items([user("Fix the header parser."), *steps, *noise(15), *ending])
    return appended(compact(items, None, sizes(keep)), items)


def section(digest, title):
    return digest.partition(f"\n## {title}")[2].partition("\n## ")[0]


def story(digest):
    """Without the calls, excerpts and names that follow it."""
    return re.split(r"\n## (?:Calls made|Excerpts|Other names)", digest)[0]


def deeds(digest):
    return "".join(re.findall(r"^#\d+ .*\n", re.split(r"\n## (?:Excerpts|Other names)", digest)[0], re.M))
