"""Tools of each kind that Codex declares."""

import json

PATCH = '*** Update File: a.py\n-x = "1"\n+x = "2"\n'
_PARAMETERS = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOLS = [
    {"type": "function", "name": "run", "description": "Runs a job.", "parameters": _PARAMETERS},
    {
        "type": "namespace",
        "name": "mcp__depot__",
        "description": "The depot's records.",
        "tools": [
            {"type": "function", "name": "find", "description": "Finds a parcel.", "parameters": _PARAMETERS}
        ],
    },
    {
        "type": "custom",
        "name": "apply_patch",
        "description": "Edits files.",
        "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"},
    },
]


def call_to(name, arguments):
    ids = {"id": f"fc_{len(name)}", "call_id": f"call_{len(name)}"}
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)} | ids
