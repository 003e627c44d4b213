"""What a real llama-server makes of each form of tool schema, before and after it is loosened."""

import time

import httpx
import pytest

from hstar.dialects.fit.schemas import blames_schema, loosened
from tests.support.real import llama_server
from tests.support.schemas import FORMS, NO_GRAMMAR, REFUSED, TAKEN


def logged(path, start):
    """A request's lines of the log. A thread of its own writes it, so it can lag behind the reply."""
    deadline = time.monotonic() + 5
    while b"stop processing" not in (said := path.read_bytes()[start:]) and time.monotonic() < deadline:
        time.sleep(0.01)
    return said


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Offers a tool. Returns the reply, and whether its grammar compiled, which only the log tells."""
    path = tmp_path_factory.mktemp("llama") / "log"
    with (
        llama_server(extra=["--cache-ram", 0, "--log-file", path]) as url,
        httpx.Client(base_url=url, trust_env=False, timeout=30) as client,
    ):

        def ask(schema):
            tool = {"type": "function", "function": {"name": "act", "parameters": schema}}
            body = {"messages": [{"role": "user", "content": "Hi"}], "tools": [tool], "max_tokens": 1}
            start = path.stat().st_size
            reply = client.post("/v1/chat/completions", json=body)
            said = logged(path, start) if reply.is_success else b""
            return reply, b"failed to parse grammar" not in said and b"left recursion" not in said

        yield ask


def forms(fate):
    return [name for name, form in FORMS.items() if form.fate == fate]


@pytest.mark.parametrize("name", forms(REFUSED))
def test_a_refusal_is_blamed_on_the_schema(ask, name):
    reply, _ = ask(FORMS[name].schema)
    assert reply.status_code == 400
    assert blames_schema(reply.content)


@pytest.mark.parametrize("name", forms(NO_GRAMMAR))
def test_a_grammar_that_does_not_compile_is_left_out_or_refused(ask, name):
    reply, compiled = ask(FORMS[name].schema)
    assert not compiled if reply.is_success else blames_schema(reply.content)


@pytest.mark.parametrize("name", [*FORMS, *TAKEN])
def test_a_loosened_schema_is_taken(ask, name):
    reply, compiled = ask(loosened(FORMS[name].schema if name in FORMS else TAKEN[name]))
    assert reply.is_success, reply.text
    assert compiled
