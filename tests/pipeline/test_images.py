import pytest

from tests.support.backend import refuses, says, scripted
from tests.support.histories import assistant, user
from tests.support.proxy import proxy

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.mark.parametrize(("window", "image_tokens"), [(8192, 700), (16_384, 1500), (32_768, 4000)])
def test_a_conversation_goes_on_after_more_images_than_the_window_holds(tmp_path, window, image_tokens):
    def counting(wire):
        tokens = 50 + str(wire.body).count("base64") * image_tokens
        if tokens >= window:
            return refuses(400, type="exceed_context_size_error", n_prompt_tokens=tokens, n_ctx=window)(wire)
        return says(usage={"prompt_tokens": tokens, "completion_tokens": 5})(wire)

    messages = [user("Compare the designs."), assistant("Send them over, please."), user([IMAGE] * 14)]
    with scripted(default=counting) as backend, proxy(backend.url, tmp_path, window=window) as hstar:
        for turn in range(4):
            assert hstar.chat(messages).status_code == 200
            messages += [assistant("I see."), user(f"And number {turn}?")]
            assert turn or 0 < backend.requests[-1].raw.count(b"base64") < 14
