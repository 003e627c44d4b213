"""An MCP server on standard input and output, whose one tool has a pattern without anchors."""

import json
import sys

PARAMETERS = {"zone": {"type": "string", "pattern": "[a-z]+"}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "depot", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {
                "name": "look_up",
                "description": "Gives the rate of a zone.",
                "inputSchema": {"type": "object", "properties": PARAMETERS, "required": ["zone"]},
                "annotations": {"readOnlyHint": True},
            }
        ]
    },
    "tools/call": {"content": [{"type": "text", "text": "The rate there is 4711."}]},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
