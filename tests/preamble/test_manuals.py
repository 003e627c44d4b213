"""What a lean tool keeps, and what goes into its manual."""

import pytest

from hstar.dialects.registry import CHAT, MESSAGES, RESPONSES
from hstar.preamble.gist import gist
from hstar.preamble.lean import Lean
from hstar.preamble.manuals import split
from tests.preamble.test_compare import tool

HOW_TO = "The output comes in pages of fifty lines, and each of the pages has a number at the top of it."


def parts_of(description=f"Reads a file. {HOW_TO}", **parameters):
    declared = tool("read", description, {"type": "object"} | parameters)
    return split(CHAT.read_preamble({"tools": [declared]}, []).tools[0])


@pytest.mark.parametrize(
    ("text", "opening"),
    [
        ("Reads a file. It is quick.", "Reads a file."),
        ("\n    Reads a file from\n    the disk. It is quick.", "Reads a file from the disk."),
        ("Finds files, e.g. Makefile or a.py. It is quick.", "Finds files, e.g. Makefile or a.py."),
        ("- Finds files\n- Is quick", "- Finds files"),
        ("## Purpose\n\nFinds files. It is quick.", "## Purpose\nFinds files."),
        ("Finds files. It can:\n- Sort them", "Finds files."),
        ("", ""),
    ],
)
def test_the_opening_sentence_stays(text, opening):
    assert gist(text, opening=True) == opening


@pytest.mark.parametrize(
    "warning",
    [
        "Never run it on the main branch.",
        "Don’t pass secrets.",
        "- Only push when the user asks.",
        "You must read a file before you write it.",
        "It drops the table. This cannot be undone.",
        "Ask the user before sending.",
        "Requires the user's approval.",
        "WARNING: costs money.",
        "NOT for binary files.",
        "When not to use it:\n- For one file\n- For a known path",
        "In production:\n- Do not restart anything.",
    ],
)
def test_a_warning_stays_with_what_it_needs_to_make_sense(warning):
    assert gist(f"Acts.\n\n{HOW_TO}\n\n{warning}\n\n{HOW_TO}", opening=True) == f"Acts.\n{warning}"


def test_a_warning_that_is_wrapped_or_buried_stays():
    text = f"Acts. {HOW_TO * 4} It is late. It sends mail. It is never\nto be called twice. {HOW_TO}"
    assert gist(text, opening=True) == "Acts. It sends mail. It is never to be called twice."


def test_a_menu_keeps_its_entries():
    text = (
        f"Starts an agent.\n\nAvailable agents:\n- scout: Looks around. {HOW_TO}\n- mender: Fixes. {HOW_TO}"
    )
    kept = "Starts an agent.\nAvailable agents:\n- scout: Looks around.\n- mender: Fixes."
    assert gist(text, opening=True) == kept


def test_a_schema_loses_its_prose_and_nothing_else():
    def properties(**prose):
        entry = {"type": "object", "properties": {"title": {"type": "string", "maxLength": 9} | prose}}
        return {
            "description": {"anyOf": [{"type": "string", "pattern": "^a"} | prose, {"type": "null"}]} | prose,
            "entries": {"type": "array", "items": entry | prose, "default": [{"description": "A value."}]},
            "anything": {"description": "Any value."},
        }

    lean, manual = parts_of(properties=properties(description="Some prose.", title="T"), required=["entries"])
    assert lean.schema == {"type": "object", "properties": properties(), "required": ["entries"]}
    assert manual.startswith(f"Reads a file. {HOW_TO}\nParameters:\n")
    assert "- entries.title: Some prose." in manual


def test_a_parameters_warning_stays():
    force = {"type": "boolean", "description": "Skips the checks. Never set it by yourself."}
    assert parts_of(properties={"force": force}).lean.schema["properties"]["force"] == force


@pytest.mark.parametrize(
    "description",
    [
        "Reads a file. It is quick.",
        "Liest eine Datei. " + "Dieses Werkzeug darf auf keinen Fall in der Produktion laufen. " * 4,
        "读取文件。" + "不得在生产环境中运行此工具。" * 9,
    ],
)
def test_a_tool_stays_whole_if_little_would_go_or_its_warnings_cannot_be_told(description):
    assert parts_of(description) is None


def test_a_namespaces_tools_go_lean_and_a_tool_without_a_schema_does_not():
    function = {"type": "function", "name": "open", "description": f"Opens. {HOW_TO * 2}", "parameters": {}}
    patch = {"type": "custom", "name": "patch", "description": f"Patches. {HOW_TO * 2}"}
    others = [patch, {"type": "web_search"}, "junk"]
    preamble = RESPONSES.read_preamble({"tools": [{"type": "namespace", "tools": [function]}, *others]}, [])
    lean = {"type": "namespace", "tools": [function | {"description": "Opens."}]}
    assert [each.declared for each in Lean().applied_to(preamble).tools] == [lean, *others]


def test_a_cache_marker_stays_and_a_lone_tool_is_whole():
    marked = {"name": "a", "description": f"Acts. {HOW_TO * 2}", "input_schema": {}, "cache_control": {}}
    two, one = (MESSAGES.read_preamble({"tools": [marked] * count}, []) for count in (2, 1))
    assert Lean().applied_to(two).tools[1].declared == marked | {"description": "Acts."}
    assert Lean().applied_to(one) is one
