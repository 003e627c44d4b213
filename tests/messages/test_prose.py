import pytest

from hstar.messages.prose import paragraphs_of, sets_rule

LOG = "\n".join(f"2031-04-05 10:00:{n:02} WARN the pool must not be empty." for n in range(20))


def split(text):
    return [(text[start:end], pasted) for start, end, pasted in paragraphs_of(text, 0, len(text))]


@pytest.mark.parametrize("paste", [LOG, f"```\n{LOG}\n\nThis line is inside the fence.\n```", "x=1;" * 500])
@pytest.mark.parametrize("between", ["\n", "\n\n", "\r\n\r\n"])
def test_a_paste_is_set_apart_from_the_sentences_around_it(paste, between):
    text = between.join(["Here is the log:", paste, "never restart the pool"])
    assert split(text) == [("Here is the log:", False), (paste, True), ("never restart the pool", False)]


@pytest.mark.parametrize(
    "typed",
    [
        "\n".join(f"{n}. keep column_{n}" for n in range(1, 20)),
        "Run this first:\n    make clean\nThen go on.",
        "A long thought goes on and on. " * 99 + "It ends.",
    ],
)
def test_lists_snippets_and_long_sentences_are_typed(typed):
    assert split(typed) == [(typed, False)]


def test_a_rule_is_told_from_a_remark():
    assert all(map(sets_rule, ["NEVER push to main", "Use tabs.", "don’t touch it", "不要改接口"]))
    assert not any(map(sets_rule, ["looks good", "what does it do?", "it is of no use to me"]))
