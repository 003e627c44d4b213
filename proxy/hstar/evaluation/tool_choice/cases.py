"""Requests that each call for one tool, and the judging of a reply. They are model-written.

They fit any client, since a need names its tool as the clients and MCP servers do. A need that none of the
client's tools meets is left out.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from hstar.dialects.base import Reply
from hstar.dialects.preamble import Tool
from hstar.repair.checks import Expectation, check

_SHELL = "bash|shell|shell_command|exec_command|run_shell_command"

# For each need: the names of its tool, and requests with what the call must hold in [brackets].
_NEEDS = {
    _SHELL: (
        "Run [npm test] for me.",
        "What does [git status] say?",
        "Install the package [requests] with pip.",
        "Build the project with [make].",
        "List the running [docker] containers.",
        "Create a git branch named [fix-login].",
        "Start [pytest] and see whether it passes.",
        "Which [node] version is installed?",
        "Lint the project with [ruff].",
    ),
    "read|read_file": (
        "Show me what is in /work/app/[main.py].",
        "Open /work/[README.md].",
        "I need to see the contents of /work/config/[settings.yaml].",
        "Look at /work/[Cargo.toml] and tell me the crate's version.",
        "Read /work/src/[parser.c], starting at line [120].",
        "What does /work/docs/[install.rst] say?",
        "Print the first [20] lines of /work/[server.log].",
    ),
    "write|write_file": (
        "Create the file /work/[notes.txt] with the text [hello].",
        "Make a new file /work/[.nvmrc] that holds only [22].",
        "Save the line [DEBUG=1] as a new file, /work/[dev.env].",
        "Put the word [done] in a new file called /work/[status.md].",
        "Write a /work/[.gitignore] that lists [dist].",
    ),
    "edit|replace": (
        "You have read /work/[app.py]. In it, replace [timeout=5] with [timeout=30].",
        "You have read /work/[index.html]. Change [Welcom] to Welcome there.",
        "You have read /work/[util.js]. Rename every [fetchAll] in it to [loadAll].",
        "You have read /work/[setup.cfg]. Bump its version from [1.2.0] to [1.3.0].",
        "You have read /work/[db.py]. Make its port [5432] into [6432].",
    ),
    "glob|find": (
        "Find all files whose names end in [.proto].",
        "Which [.test.ts] files are there in the project?",
        "Locate every file named [Dockerfile].",
        "List the files that match src/**/*[.rs].",
        "Are there any [.sql] files here?",
        "Where is the file called [conftest.py]?",
    ),
    "grep|grep_search|search_file_content": (
        "Search the code for the text [FIXME].",
        "Which files mention [parse_header]?",
        "Find the lines that contain [API_TIMEOUT].",
        "Where in the source does the string [OrderService] occur?",
        "Who calls [send_invoice]?",
        "Look for [password] inside the project's files.",
    ),
    "web_?fetch": (
        "Fetch https://[example.com/changelog] and summarise it.",
        "Get the text of https://[example.org/terms], without a browser.",
        "Download the content of https://[example.net/api] as markdown.",
        "What does the page at https://[example.com/faq] say?",
    ),
    "todo_?write|update_plan": (
        "Start a to-do list with one item: [migrate].",
        "Add [benchmark] to your task list, as pending.",
        "Track one task for this session, [cleanup], as in progress.",
    ),
    "task|agent": (
        "Launch a subagent to explore how [billing] works.",
        "Delegate a review of the [auth] module to another agent.",
        "Have a separate agent research our [logging].",
        "Hand the [migration] over to a subagent.",
    ),
    "question|ask_?user_?question": (
        "Ask me whether I want [tabs] or [spaces], with options.",
        "Offer me a choice between [MySQL] and [SQLite].",
        "Let me pick the licence, [MIT] or [GPL].",
    ),
    "browser_navigate": (
        "Go to https://[example.com/login] in the browser.",
        "Point the browser at https://[example.org/cart].",
    ),
    "browser_navigate_back": (
        "Go back to the previous page in the browser.",
        "Press the browser's back button.",
    ),
    "browser_click": (
        "On the page, click the Save button, whose ref is [e12].",
        "Double-click the row with ref [e40] in the browser.",
    ),
    "browser_type": (
        "Type [alice] into the page's name field, ref [e7].",
        "In the browser, enter [shoes] in the search box, ref [e3], and submit.",
    ),
    "browser_take_screenshot": (
        "Take a screenshot of the page.",
        "Save a picture of the page as [home.png].",
    ),
    "browser_snapshot": ("Capture the page's accessibility tree.", "Get a snapshot of the page's structure."),
    "browser_resize": (
        "Make the browser window [375] wide and [812] high.",
        "Resize the browser to [1280] by [720].",
    ),
    "browser_press_key": ("Press [Escape] in the browser.", "Hit the [ArrowDown] key on the page."),
    "browser_console_messages": (
        "Are there errors in the browser's console?",
        "Show the page's console log.",
    ),
    "browser_wait_for": ("Wait until the page shows [Loaded].", "Have the browser wait for [3] seconds."),
    "browser_hover": (
        "Hover over the page's menu, ref [e21].",
        "Move the mouse over the icon with ref [e9].",
    ),
    "browser_select_option": ("Pick [Norway] in the page's dropdown, ref [e15].",),
    "browser_close": ("Close the browser's page.",),
}
_WANTED = re.compile(r"\[(.+?)]")


class Verdict(StrEnum):
    PASSED = "passed"
    NO_CALL = "no call"
    WRONG_TOOL = "wrong tool"
    INVALID = "invalid arguments"
    WRONG_VALUES = "wrong values"


@dataclass(frozen=True)
class Case:
    request: str
    wanted: Sequence[str]
    tools: Sequence[Tool]
    """Any of them will do."""

    def judge(self, reply: Reply) -> Verdict:
        """By its first call."""
        if not reply.calls:
            return Verdict.NO_CALL
        call = reply.calls[0]
        if not (tool := next((tool for tool in self.tools if tool.name == call.name), None)):
            return Verdict.WRONG_TOOL
        if check(call.arguments, Expectation(tool.schema)):
            return Verdict.INVALID
        values = " ".join(value for _, value in call.fields).lower()
        return Verdict.PASSED if all(each.lower() in values for each in self.wanted) else Verdict.WRONG_VALUES


def cases_for(tools: Sequence[Tool]) -> Iterator[Case]:
    for names, requests in _NEEDS.items():
        # Only a browser's tools come from an MCP server, with its name in front.
        pattern = re.compile(f".*{names}" if names.startswith("browser") else names, re.IGNORECASE)
        if fitting := [tool for tool in tools if pattern.fullmatch(tool.name)]:
            yield from (Case(_WANTED.sub(r"\1", each), _WANTED.findall(each), fitting) for each in requests)
