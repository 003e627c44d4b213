import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hstar.sanitize.python import MAX_CHARS, syntax_error
from hstar.sanitize.text import WARNING_START, clean, sanitize, shorten

seeded = settings(derandomize=True, deadline=None, database=None)
FLAG = "# [Sanitizer Warning: SyntaxError at line 1: expected ':']"
LINES = ["", " ", "\r", "words", "x = 1", "if x", "```", "```python", "````", "~~~", "  ```py", "a `b` ~c"]


def test_shorten_keeps_both_ends_and_says_how_much_went():
    assert (
        shorten("a" * 300 + "b" * 700 + "語" * 200)
        == "a" * 300 + "\n[... 700 characters cut ...]\n" + "語" * 200
    )


def test_shorten_never_lengthens_and_never_cuts_twice():
    for length in [*range(490, 560), 1500, 10**6]:
        once = shorten("x" * length)
        assert (len(once) < length) if length > 529 else (once == "x" * length)
        assert shorten(once) == once


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n \na\n\n\t\n  b\n", "a\n  b\n"),
        ("a\r\n\r\nb", "a\r\nb"),
        ("a\n\n```\nx\n\n\ny\n\n```\n\nb", "a\n```\nx\n\n\ny\n\n```\nb"),
        ("~~~sh\nx\n\n```\n\n~~~\n\nb", "~~~sh\nx\n\n```\n\n~~~\nb"),
        ("````md\n```python\nif x\n\n```\n````\n\nb", "````md\n```python\nif x\n\n```\n````\nb"),
        ("```ls``` lists\n\nb", "```ls``` lists\nb"),
        ("a\n\n```python\nif x\n\nthe rest", "a\n```python\nif x\n\nthe rest"),
        (
            '```python\ndef f():\n    """\n    ```\n\n    """\n```',
            '```python\ndef f():\n    """\n    ```\n\n    """\n```',
        ),
    ],
)
def test_blank_lines_go_only_outside_code(text, expected):
    assert clean(text, syntax_error) == (expected, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```python\nif x\n```", f"```python\n{FLAG}\nif x\n```"),
        ("~~~ Py title=a.py\nif x\n~~~", f"~~~ Py title=a.py\n{FLAG}\nif x\n~~~"),
        ("```python\r\nif x\r\n```\r\n", f"```python\r\n{FLAG}\r\nif x\r\n```\r\n"),
        ("1. Run\n   ```py\n   if x\n   ```", f"1. Run\n   ```py\n   {FLAG}\n   if x\n   ```"),
    ],
)
def test_broken_python_is_flagged_once(text, expected):
    assert clean(text, syntax_error) == (expected, 1)
    assert clean(expected, syntax_error) == (expected, 1)


@pytest.mark.parametrize(
    "text",
    [
        "```js\nif x\n```",
        "```pycon\n>>> if x\n```",
        "```python\n```",
        "- Run\n  ```python\n  if x:\n      y()\n  ```",
        "```python\nnonlocal x\nreturn await x\n```",
    ],
)
def test_other_blocks_are_left_alone(text):
    assert clean(text, syntax_error) == (text, 0)


def test_code_is_never_run(tmp_path):
    assert syntax_error(f"open({str(tmp_path / 'ran')!r}, 'w')") is None
    assert list(tmp_path.iterdir()) == []


def test_a_null_byte_is_named_with_its_line():
    assert syntax_error("x = 1\n\0") == "SyntaxError at line 2: source code cannot contain null bytes"


@pytest.mark.parametrize(
    "code",
    ["-" * 50_000 + "1", "x" + "+x" * 40_000, "x = '\ud83d'", "(" * (MAX_CHARS + 1)],
    ids=["deep", "long chain", "half an emoji", "too long"],
)
def test_code_that_defeats_the_parser_is_not_called_broken(code):
    assert syntax_error(code) is None


@pytest.mark.parametrize("unit", ["`", "\n ", " ", "\n```a", "~~~\n```\n"])
def test_a_long_repetitive_text_loses_nothing(unit):
    text = "```x``` \n" + unit * 100_000 + "end"
    assert clean(text, syntax_error)[0].split() == text.split()


@seeded
@given(st.lists(st.sampled_from(LINES), max_size=14).map("\n".join))
def test_cleaning_loses_only_blank_lines_and_is_idempotent(text):
    cleaned, failures = clean(text, syntax_error)
    kept = [line for line in cleaned.split("\n") if line.strip() and WARNING_START not in line]
    assert kept == [line for line in text.split("\n") if line.strip()]
    assert cleaned.count(WARNING_START) == failures
    assert clean(cleaned, syntax_error) == (cleaned, failures)


@seeded
@given(
    st.lists(st.sampled_from([*LINES, " " * 90, *["word " * 25] * 40]), min_size=4, max_size=20).map(
        "\n".join
    )
)
def test_the_short_cuts_give_what_the_rules_give_one_by_one(text):
    cleaned, failures = clean(text, syntax_error)
    assert sanitize(text, syntax_error, is_old=False) == (cleaned, failures)
    marker = f"\n[... {max(len(text), len(cleaned)) - 500} characters cut ...]\n"
    expected = min(cleaned, cleaned[:300] + marker + cleaned[-200:], key=len)
    assert sanitize(text, syntax_error, is_old=True) == (expected, failures)
