"""The real servers, each with a way to read the prompt that it made of its last request."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from scripts.clients.recipe import MODEL
from tests.support.real import bare_ollama, last_prompt, llama_server, model_file

WINDOW = 32_768
TEMPLATES = {
    "Qwen3.5": "Qwen3.5-4B",
    "Qwen3-Coder": "Qwen3-Coder",
    "gpt-oss": "openai-gpt-oss-120b",
    "GLM-4.7": "GLM-4.7-Flash",
    "Ministral 3": "mistralai-Ministral-3-14B-Reasoning-2512",
    "Gemma 4": "google-gemma-4-31B-it",
    "Granite 4": "ibm-granite-granite-4.0",
}
OLLAMA = "Ollama"

_LOGGED_PROMPT = re.compile(r'msg="completion request" prompt=("(?:[^"\\]|\\.)*")')


@dataclass(frozen=True)
class Server:
    url: str
    last_prompt: Callable[[], str]


@contextmanager
def llama_cpp(template: Path) -> Iterator[Server]:
    with llama_server(
        "hybrid", WINDOW, template=template, extra=("--alias", MODEL), shows_prompts=True
    ) as url:
        yield Server(url, lambda: last_prompt(url))


@contextmanager
def ollama() -> Iterator[Server]:
    settings = {"OLLAMA_CONTEXT_LENGTH": str(WINDOW), "OLLAMA_DEBUG": "2"}
    with NamedTemporaryFile() as log, bare_ollama(log=log, **settings) as server:
        server.create(MODEL, f'FROM "{model_file("slim")}"\nRENDERER qwen3-coder\nPARSER qwen3-coder')

        def logged_prompt() -> str:
            logged: str = json.loads(_LOGGED_PROMPT.findall(Path(log.name).read_text(errors="replace"))[-1])
            return logged

        yield Server(server.url, logged_prompt)
