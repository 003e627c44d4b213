"""The table in docs/development.md is the rule: each entry may import only those above it."""

import ast
import re
from pathlib import Path

import pytest

import hstar

SOURCE = Path(hstar.__file__).parent
MANUAL = Path(__file__).parents[1] / "docs" / "development.md"
ROWS = re.findall(r"^\| `(\w+(?:/|\.py))` \| (pure|I/O) \| \S.* \|$", MANUAL.read_text(), re.MULTILINE)
LAYERS = [entry for entry, _ in ROWS]
PURE = [entry for entry, kind in ROWS if kind == "pure"]
IO_MODULES = {"asyncio", "httpx", "logging", "pathlib", "socket", "sqlite3", "subprocess"}


def imports_of(entry):
    """Each file, with the dotted name of each thing that it imports."""
    for path in (SOURCE / entry).rglob("*.py") if entry.endswith("/") else [SOURCE / entry]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


def test_every_folder_and_module_is_listed_once():
    paths = (path.relative_to(SOURCE).parts for path in SOURCE.rglob("*.py"))
    entries = {f"{first}/" if rest else first for first, *rest in paths}
    assert sorted(LAYERS) == sorted(entries - {"__init__.py", "__main__.py"})


@pytest.mark.parametrize("entry", LAYERS)
def test_imports_point_up_the_table(entry):
    later = tuple(f"hstar.{Path(each).stem}." for each in LAYERS[LAYERS.index(entry) + 1 :])
    assert [(file, name) for file, name in imports_of(entry) if f"{name}.".startswith(later)] == []


@pytest.mark.parametrize("entry", PURE)
def test_pure_code_imports_no_io(entry):
    # The settings' model is plain data. Reading it from flags and files is not.
    impure = [f"hstar.{Path(each).stem}" for each in LAYERS if each not in (*PURE, "settings/")]
    barred = tuple(f"{name}." for name in (*IO_MODULES, *impure, "hstar.settings.sources"))
    assert [(file, name) for file, name in imports_of(entry) if f"{name}.".startswith(barred)] == []
