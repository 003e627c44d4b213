"""A tokenizer-free size estimate. The proxy scales it by what the server's `usage` reports."""

from string import ascii_letters, digits, punctuation

_WORDS = (ascii_letters + " ").encode()
_SYMBOLS = (digits + punctuation).encode()


def estimate_tokens(text: str) -> int:
    """Weigh bytes by class, so that a dump of numbers is not mistaken for as much prose."""
    data = text.encode()
    unwordy = data.translate(None, _WORDS)
    other = len(unwordy.translate(None, _SYMBOLS))
    words, symbols = len(data) - len(unwordy), len(unwordy) - other
    return (words * 20 + symbols * 65 + other * 36 + 99) // 100
