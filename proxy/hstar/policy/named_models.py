"""Which models a request names, as any server might read it.

Servers differ: Go ignores the case of a key, some parsers take the first of two keys and some the last,
and a router may look in the path or the query. A rule holds only if it holds for every reading.
"""

import json
import re
from urllib.parse import parse_qsl

from hstar.errors import RequestError

_OTHER_KEYS = ("models", "fallbacks")
"""Gateways try these when `model` fails."""
_OLLAMA_KEYS = ("name", "from", "source", "destination")
"""With these a forbidden model could be shown, or copied to a name that is allowed."""
_IN_PATH = re.compile(r"/(?:v1/models/(.+)|(?:upstream|v1/engines|openai/deployments)/([^/]+))", re.I)


def models_in_url(route: str, query: str) -> list[str]:
    in_path = _IN_PATH.match(route)
    names = [value for key, value in parse_qsl(query.removeprefix("?")) if key.casefold() == "model"]
    return [*names, in_path[1] or in_path[2]] if in_path else names


def models_in_body(route: str, body: bytes) -> tuple[str, list[str]]:
    """The body's `model`, and any others that it names. Raises RequestError if that is open to doubt."""
    try:
        fields = json.loads(body, object_pairs_hook=tuple)  # orjson would hide a repeated key
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, tuple):
        raise _unreadable("the body must be a JSON object")
    models = [(key, value) for key, value in fields if key.casefold() == "model"]
    if [key for key, _ in models] not in ([], ["model"]):
        raise _unreadable("`model` must be given once, in lower case")
    keys = _OTHER_KEYS + _OLLAMA_KEYS if route.lower().startswith("/api/") else _OTHER_KEYS
    values = [value for key, value in fields if key.casefold() in keys and value]
    others = [name for value in values for name in (value if isinstance(value, list) else [value])]
    model = (models[0][1] if models else None) or ""
    if not all(isinstance(name, str) for name in (model, *others)):
        raise _unreadable("a model's name must be a string")
    return model, others


def _unreadable(reason: str) -> RequestError:
    message = f"Only certain models may be used, and hstar cannot tell which this request is for: {reason}."
    return RequestError(400, "model_unreadable", message, {"param": "model"})
