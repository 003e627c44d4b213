"""A real thinking template drops a finished turn's reasoning once the human speaks again."""

import pytest

from tests.dialects.wire import WIRES
from tests.support.agent import source_file
from tests.support.proxy import eventually, proxy
from tests.support.real import THINKING_TEMPLATE, llama_server

STEPS = 8


@pytest.mark.parametrize(("model", "name"), [("slim", "chat"), ("slim", "messages"), ("hybrid", "chat")])
@pytest.mark.parametrize("prewarm", [True, False])
def test_the_finished_turn_is_read_in_the_pause(tmp_path, model, name, prewarm):
    wire, dialect = WIRES[name], WIRES[name].dialect
    lines = 40 if model == "hybrid" else 8
    with (
        llama_server(model, window=16_384, template=THINKING_TEMPLATE) as url,
        proxy(url, tmp_path, prewarm=prewarm) as hstar,
    ):

        def ask(messages):
            body = dialect.with_output_cap(wire.body(messages), 4) | {"stream": False}
            response = hstar.http.post(dialect.route, json=body).raise_for_status()
            return response.json(), dialect.reply_of(response.json()).usage

        messages = wire.user("Find the fault.")
        for step in range(STEPS):
            call = (f"call0000{step}", "read", {"path": f"{step}.py"})
            messages += wire.turn("", [call], thought=f"Part {step} may hold it.")
            messages += wire.results([(call[0], source_file(step, lines))])
        whole, finished = ask(messages)
        eventually(lambda: hstar.metric("hstar_prewarms_total", outcome="done") == prewarm)
        _, usage = ask(messages + wire.turn(dialect.reply_of(whole).text or " ") + wire.user("Now fix it."))
    read_again = (usage.prompt_tokens - usage.cached_tokens) / finished.prompt_tokens
    assert read_again < 0.1 if prewarm else read_again > 0.8
