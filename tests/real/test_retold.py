"""A request for a summary of a history several times the window, judged by real servers' counts."""

import pytest

from tests.support.proxy import proxy
from tests.support.real import llama_server, ollama_server
from tests.support.retellings import ASK, entries, request, table

WINDOW = 4096


@pytest.mark.parametrize("server", [llama_server, ollama_server])
def test_a_retold_history_leaves_room_for_its_summary_and_a_document_is_refused(server, tmp_path):
    with server(window=WINDOW) as url, proxy(url, tmp_path) as hstar:
        answer = hstar.chat(request(entries()), model="slim", max_tokens=1)
        refusal = hstar.chat(f"{table(2000)}\n\n{ASK}", model="slim", max_tokens=1)

    assert answer.status_code == 200, answer.text
    assert answer.headers["x-hstar-action"] == "compact"
    assert WINDOW / 3 < answer.json()["usage"]["prompt_tokens"] <= WINDOW * 0.75
    assert refusal.status_code == 400
    assert "context" in refusal.text
