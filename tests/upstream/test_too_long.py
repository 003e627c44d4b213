import json

import pytest

from hstar.upstream.too_long import Overflow, read_overflow
from tests.support.recorded import recorded

MAXIMUM = "This model's maximum context length is 4096 tokens"
LLAMACPP = recorded("llamacpp", "chat-overflow").body.decode()
WORDINGS = [
    # OpenAI, and vLLM over its releases
    (f"{MAXIMUM}. However, your messages resulted in 5000 tokens.", (4096, 5000, False)),
    (
        f"{MAXIMUM}. However, you requested 5000 tokens (4000 in the messages, 1000 in the completion).",
        (4096, 4000, True),
    ),
    (
        f"{MAXIMUM}. However, you requested 5010 tokens (5000 in the messages, 10 in the completion).",
        (4096, 5000, False),
    ),
    (f"{MAXIMUM}. However, your request has 5000 input tokens.", (4096, 5000, False)),
    (
        f"'max_tokens' or 'max_completion_tokens' is too large: 900. {MAXIMUM} and your request has 4000 "
        "input tokens",
        (4096, 4000, True),
    ),
    (
        f"{MAXIMUM}. However, you requested 4000 output tokens and your prompt contains at least 97 input"
        " tokens",
        (4096, None, True),
    ),
    (
        f"{MAXIMUM}. However, you requested 96 output tokens and your prompt contains at least 4001 input"
        " tokens",
        (4096, None, False),
    ),
    (
        f"{MAXIMUM}. However, your prompt contains 900000 characters (more than 331776 characters",
        (4096, None, False),
    ),
    (
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        (4096, 5000, False),
    ),
    (
        "The engine prompt length 5000 exceeds the max_model_len 4096. Please reduce prompt.",
        (4096, 5000, False),
    ),
    ("Input length (5000) exceeds model's maximum context length (4096).", (4096, 5000, False)),
    ("Your input exceeds the context window of this model.", (None, None, False)),
    (
        "max_tokens is too large: 90000. This model supports at most 16384 completion tokens",
        (None, None, True),
    ),
    # Anthropic
    ("prompt is too long: 210000 tokens > 200000 maximum", (200000, 210000, False)),
    ("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", (200000, 198000, True)),
    # SGLang
    ("The input (5000 tokens) is longer than the model's context length (4096 tokens).", (4096, 5000, False)),
    (
        "Requested token count exceeds the model's maximum context length of 4096 tokens. You requested "
        "a total of 5000 tokens: 4000 tokens from the input messages and 1000 tokens for the completion.",
        (4096, 4000, True),
    ),
    # Ollama Cloud
    ("prompt too long; exceeded max context length by 4321 tokens", (None, None, False)),
    # LM Studio
    ("Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", (7424, None, False)),
    (
        "Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded "
        "with context length of only 4096 tokens, which is not enough.",
        (4096, None, False),
    ),
    (
        "The number of tokens to keep from the initial prompt is greater than the context length "
        "(n_keep: 5000 >= n_ctx: 4096).",
        (4096, None, False),
    ),
    # Ollama, in its own words and passing on llama.cpp's
    ("the input length exceeds the context length", (None, None, False)),
    (
        "input length (5000 tokens) exceeds the model's maximum context length (4096 tokens)",
        (4096, 5000, False),
    ),
    (LLAMACPP, (4096, 5006, False)),
]
SHAPES = [
    lambda message: {"error": {"message": message, "type": "invalid_request_error", "code": None}},
    lambda message: {"type": "error", "error": {"type": "invalid_request_error", "message": message}},
    lambda message: {"object": "error", "message": message, "code": 400},
    lambda message: {"error": message},
    lambda message: {"detail": message},
]


def error(message):
    return json.dumps({"error": {"message": message}}).encode()


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize(
    ("server", "case", "expected"),
    [
        ("llamacpp", "overflow", Overflow(4096, 5006, output_cap=False)),
        ("vllm", "overflow", Overflow(4096, None, output_cap=False)),
        ("vllm", "overflow-cap", Overflow(4096, None, output_cap=True)),
    ],
)
def test_recorded_overflows(server, dialect, case, expected):
    reply = recorded(server, f"{dialect}-{case}")
    assert read_overflow(reply.status, reply.body) == expected


@pytest.mark.parametrize(("message", "expected"), WORDINGS)
def test_each_wording_in_each_shape(message, expected):
    for body in [message, *(json.dumps(shape(message)) for shape in SHAPES)]:
        assert read_overflow(400, body.encode()) == Overflow(*expected)


def test_a_code_is_enough():
    body = b'{"error": {"message": "Zu lang", "code": "context_length_exceeded"}}'
    assert read_overflow(400, body) == Overflow(None, None, output_cap=False)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, error(MAXIMUM)),
        (429, error(f"Slow down. {MAXIMUM}")),
        (500, error("Context size has been exceeded.")),  # llama.cpp's shared pool, not the window
        (400, error(f"1 validation error: {{'type': 'missing', 'input': {{'content': '{MAXIMUM}'}}}}")),
        (422, json.dumps({"detail": [{"msg": "Field required", "input": MAXIMUM}]}).encode()),
        (400, error("context deadline exceeded")),
        (400, b'{"error": {"message": null, "type": [], "code": {}}}'),
        (400, b"[" * 100_000),
        (502, b"<html>\xff"),
        (400, b""),
    ],
    ids=lambda value: str(value)[:40],
)
def test_other_errors_are_not_overflows(status, body):
    assert read_overflow(status, body) is None
