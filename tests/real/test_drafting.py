"""The same forced reply on a real llama-server, with drafting off and then on."""

from pathlib import Path

import httpx
import pytest

from hstar.learning import threshold
from tests.support.proxy import proxy, stored_rows
from tests.support.real import forcing, llama_server

CODE = Path(threshold.__file__).read_text()[:1800]


def row_of_a_copy(state_dir, *flags):
    reply = f"This part has to change:\n{CODE[1100:]}"
    with llama_server(extra=["--flash-attn", "off", *flags]) as url, proxy(url, state_dir) as hstar:
        tokens = httpx.post(f"{url}/tokenize", json={"content": reply}, trust_env=False).json()["tokens"]
        hstar.chat(CODE, grammar=forcing(tokens), stream=True, temperature=0).raise_for_status()
    [row] = stored_rows(state_dir)
    return row


def test_the_tokens_that_hstar_expects_to_be_drafted_are(tmp_path):
    off, on = row_of_a_copy(tmp_path / "off"), row_of_a_copy(tmp_path / "on", "--spec-type", "ngram-mod")
    assert off.draft_tokens is None
    assert on.draft_tokens > on.accepted_tokens > on.output_tokens / 2
    assert off.draftable_tokens == pytest.approx(on.accepted_tokens, rel=0.15)
