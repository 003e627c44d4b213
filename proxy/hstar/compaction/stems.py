"""Search terms for scripts other than Latin, with no dictionary and no list of endings.

Each is a piece of a word, to be looked for anywhere in a passage, so that prefixes, endings and missing
spaces do not hide it. A piece that is everywhere, such as a preposition, gets no weight from BM25.
"""

import re
import unicodedata
from collections.abc import Iterator

from hstar.messages.writing import ALPHABETS, HANGUL, IDEOGRAPHS, MARKS, UNSPACED

SHORTEST_STEM, LONGEST_STEM, ENDING_CHARS = 4, 6, 2

_WORD = re.compile(rf"(?:(?=[{ALPHABETS}])[\w{MARKS}]){{2,}}")
_PIECE = re.compile(rf"(?=([{IDEOGRAPHS}]{{2}}|[{UNSPACED}]{{4}}))|(?<![{HANGUL}])([{HANGUL}]{{2}})")
_ARABIC_ARTICLE = re.compile("^(?:[وفبك]?ال|لل)(?=...)")
_LAST_VOWEL = re.compile(f"(?<=...)[аеиійоуыьюяєїάέήίόύώαεηιουωςةה{MARKS}]$")
_OPTIONAL = re.compile(r"[\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u0652\u0307]+")
"""Hebrew's and Arabic's vowels, which most writers leave out, and the dot of Turkish İ in lower case."""


def folded(text: str) -> str:
    """One spelling for what may be written in several ways."""
    if text.isascii():
        return text.lower()
    return _OPTIONAL.sub("", unicodedata.normalize("NFC", text).lower()).replace("ё", "е")


def stems(text: str) -> Iterator[str]:
    """Of a folded text."""
    for found in _WORD.findall(text):
        word = _ARABIC_ARTICLE.sub("", found)
        if len(word) <= SHORTEST_STEM:
            yield _LAST_VOWEL.sub("", word)
        else:
            yield word[: max(SHORTEST_STEM, min(LONGEST_STEM, len(word) - ENDING_CHARS))]
    yield from map("".join, _PIECE.findall(text))
