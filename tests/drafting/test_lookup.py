import json
from random import Random

import pytest

from hstar.drafting.drafters import LLAMACPP_NGRAM, VLLM_NGRAM
from hstar.drafting.lookup import as_written, drafts_for
from hstar.messages.items import Call, Item, Role


def words(count, seed):
    """Each is one token."""
    random = Random(seed)
    return [" " + "".join(random.choices("abcdefghijklmnop", k=6)) for _ in range(count)]


def token_by_token(drafter, prompt, reply):
    """The drafter as a server runs it."""
    text, at, drafted, accepted = prompt + reply, len(prompt) + drafter.match, 0, 0
    while at < len(text):
        ends = (end for end in range(at - 1, drafter.match - 1, -1) if text[end - 1] == text[at - 1])
        source = next(
            (end for end in ends if text[end - drafter.match : end] == text[at - drafter.match : at]), None
        )
        if source is not None:
            right = 0
            while (
                right < drafter.length and at + right < len(text) and text[source + right] == text[at + right]
            ):
                right += 1
            drafted, accepted, at = drafted + drafter.length, accepted + right, at + right
        at += 1
    return drafted, accepted


@pytest.mark.parametrize("drafter", [LLAMACPP_NGRAM, VLLM_NGRAM], ids=lambda each: each.name)
@pytest.mark.parametrize("seed", range(10))
def test_skipping_ahead_finds_every_draft(drafter, seed):
    random, prompt, reply = Random(seed), words(600, seed), []
    for part in range(6):
        source, start = random.choice([prompt, prompt + reply]), random.randrange(500)
        reply += words(random.randrange(40), f"{seed} {part}") + source[start : start + random.randrange(150)]
    assert drafts_for(drafter, "".join(prompt), "".join(reply), len(reply)) == token_by_token(
        drafter, prompt, reply
    )


@pytest.mark.parametrize("reply", ["", "Done.", "".join(words(300, 1))], ids=len)
def test_new_text_is_not_drafted(reply):
    assert drafts_for(LLAMACPP_NGRAM, "".join(words(300, 0)), reply, 300) == (0, 0)


def test_the_start_of_a_very_long_reply_stands_for_all_of_it():
    passage = "".join(words(30_000, 0))
    assert drafts_for(LLAMACPP_NGRAM, passage, passage, 30_000).accepted == pytest.approx(29_500, rel=0.01)


def test_a_file_that_is_copied_into_json_cannot_be_drafted():
    code = "\n".join("".join(words(8, line)) for line in range(40))
    read = Item(Role.TOOL, code)
    edit = Item(Role.ASSISTANT, calls=(Call("1", "edit", json.dumps({"old": code})),))
    plain, escaped = (
        drafts_for(LLAMACPP_NGRAM, as_written([read], json_calls), as_written([edit], json_calls), 380)
        for json_calls in (False, True)
    )
    assert plain.accepted > 300
    assert escaped.accepted == 0
