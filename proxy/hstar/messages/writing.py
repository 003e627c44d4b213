"""What scripts other than English's have in place of its letters, spaces and punctuation."""

import re
import unicodedata

QUESTION_MARKS = "?？؟፧\u037e"
STOPS = "。！।॥۔։።။។"
"""These end a sentence whether or not a space follows."""
MARKS = "".join(each for each in map(chr, range(0x300, 0x1E00)) if unicodedata.category(each)[0] == "M")
"""Vowel signs, tones and accents. They are parts of words, though neither `isalpha` nor `\\w` takes them."""

# Ranges, for use in a character class.
ALPHABETS = r"\u0370-\u0dff\u10a0-\u10ff\u1200-\u139f"
"""Not Latin, with spaces between words: Greek, Cyrillic, Hebrew, Arabic, the scripts of India and others."""
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Burmese and Khmer."""
IDEOGRAPHS = r"\u3040-\u9fff"
HANGUL = r"\uac00-\ud7a3"
NOT_LATIN = ALPHABETS + UNSPACED + IDEOGRAPHS + HANGUL

JUDGED_CHARS = 300
NOT_LATIN_SHARE = 0.2
"""Of a text's characters. The rest may be spaces, paths and names from code."""
TELLING_WORDS = 4
"""English of this length nearly always has one of its small words."""

_MARK = re.compile(f"[{MARKS}]")
_NOT_LATIN = re.compile(f"[{NOT_LATIN}]")
_PLAIN_WORD = re.compile(r"(?<!\S)[¿¡]?[^\W\d_]++(?![^\s.,?!]|[.,]\S)")
_ENGLISH = re.compile(
    r"\b(?:the|this|that|these|those|there|it|its|you|your|we|our|my|they|is|are|be|does|did|have|can|could"
    r"|would|should|and|but|if|not|to|of|for|with|from|at|about|any|all|some|now|again|please|let|what|which"
    r"|why|how|when|where|who|ok|okay|yes|(?-i:I))\b",
    re.I,
)


def count_letters(text: str) -> int:
    return sum(map(str.isalpha, text)) + (0 if text.isascii() else len(_MARK.findall(text)))


def is_foreign(text: str) -> bool:
    """Is this prose in which lists of English words would find nothing, whatever it says?"""
    opening = text[:JUDGED_CHARS]
    if not opening.isascii() and len(_NOT_LATIN.findall(opening)) > NOT_LATIN_SHARE * len(opening):
        return True
    return not _ENGLISH.search(text) and len(_PLAIN_WORD.findall(opening)) >= TELLING_WORDS
