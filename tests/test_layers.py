import ast
from pathlib import Path

import pytest

import hstar

SOURCE = Path(hstar.__file__).parent
PURE = ("messages", "compaction", "sanitize", "learning", "dialects", "conversation", "repair", "policy")
IMPURE = (
    *(
        f"hstar.{name}"
        for name in (
            "backends",
            "store",
            "telemetry",
            "server",
            "simulator",
            "evaluation",
            "doctor",
            "cli",
            "settings.sources",
        )
    ),
    *("aiohttp", "asyncio", "socket", "sqlite3", "logging", "pathlib"),
)


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.parametrize("package", PURE)
def test_pure_packages_import_no_io(package):
    imports = [(path.name, name) for path in (SOURCE / package).rglob("*.py") for name in imported_by(path)]
    assert imports
    assert [(file, name) for file, name in imports if name.startswith(IMPURE)] == []
