"""Search a history for the passages that a message is about, by BM25."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from math import log
from typing import NamedTuple

from hstar.compaction.plan import Span
from hstar.compaction.quoting import describe
from hstar.compaction.render import spell
from hstar.compaction.stems import folded, stems
from hstar.messages.actions import narration_of
from hstar.messages.items import TEXT, Item
from hstar.messages.steps import causes
from hstar.messages.writing import NOT_LATIN, QUESTION_MARKS, STOPS, is_foreign

PASSAGE_CHARS = 480
"""A few sentences: enough to stand alone, and several fit in the room for a recall."""
QUERY_TERMS = 40
SEARCHED_CHARS = 2_000_000
"""Of the whole history. This bounds the time that a search takes."""
SEARCHED_ITEM_CHARS = 60_000
STEM_CHARS = 7
K1, B = 1.2, 0.5
UNSEEN_WEIGHT = 0.5
"""In coverage, of a word that no passage has, in a language whose "which" and "remind me" are not listed."""

_PASSAGE = re.compile(
    rf"\S.{{0,{PASSAGE_CHARS}}}\Z"
    rf"|\S.{{{PASSAGE_CHARS // 4},{PASSAGE_CHARS}}}(?:\n|[.!?](?=\s)|[{STOPS}{QUESTION_MARKS[1:]}])"
    rf"|\S.{{0,{PASSAGE_CHARS}}}(?=\s)|\S.{{0,{PASSAGE_CHARS}}}",
    re.S,
)
_WORD = re.compile(rf"[^\W_{NOT_LATIN}]{{2,}}")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|ies|es|s|e|y)$")
_COMMON_WORDS = """
    about after again all also am an and any are as at back be been before but by can could did do does
    earlier for from gave get give go had has have he her him his how if in into is it its just know let me
    mention mentioned my no not now of on one or our out please previously recall remember remind said say
    she should so some tell than thanks that the their them then there these they this those to told up us
    was we were what when where which who why will with would yes you your
"""
_COMMON = frozenset(_COMMON_WORDS.split())


class Hit(NamedTuple):
    score: float
    coverage: float
    """The share of the query that the passage has, with rare words counting for more."""
    span: Span
    terms: tuple[str, ...]
    """The query's terms that it has, the rarest first."""

    def is_look_alike_of(self, best: "Hit") -> bool:
        """It lacks what sets the best apart, and has nothing else: the same question about another thing."""
        return best.terms[0] not in self.terms and set(self.terms) <= set(best.terms)


def search(items: Sequence[Item], among: range, query: str) -> list[Hit]:
    """The passages that share words with the query, best first."""
    asked = folded(query)
    words = list(dict.fromkeys(_terms(asked)))[-QUERY_TERMS:]
    pieces = list(dict.fromkeys(stems(asked)))[-QUERY_TERMS:]
    fold = str.lower if query.isascii() else folded
    found: list[tuple[Span, Counter[str]]] = []
    passages = 0
    fetched_by = causes(items, among.start)
    for span, text in _passages(items, among):
        passages += 1
        # A result seldom says what it is the result of.
        if cause := fetched_by.get(span.item):
            text += f" {spell(describe(items, *cause), items)}"
        text = fold(text)
        # Looking for a stem is far quicker than splitting a passage into words.
        terms = [term for term in _terms(text) if term in words] if any(w in text for w in words) else []
        if pieces and not text.isascii():
            terms += [piece for piece in pieces for _ in range(text.count(piece))]
        if terms:
            found.append((span, Counter(terms)))
    having = Counter(term for _, counts in found for term in counts)
    rarity = {
        term: log(1 + (passages - having[term] + 0.5) / (having[term] + 0.5)) for term in words + pieces
    }
    unseen = UNSEEN_WEIGHT if is_foreign(query) else 1
    whole = sum(weight if having[term] else weight * unseen for term, weight in rarity.items())
    hits = []
    for span, counts in found:
        damping = K1 * (1 - B + B * (span.end - span.start) / PASSAGE_CHARS)
        score = sum(rarity[term] * count * (K1 + 1) / (count + damping) for term, count in counts.items())
        if score:
            coverage = sum(rarity[term] for term in counts) / whole
            rarest_first = tuple(sorted(counts, key=having.__getitem__))
            hits.append(Hit(score, coverage, span, rarest_first))
    return sorted(hits, reverse=True)


def opening_passage(items: Sequence[Item], index: int) -> list[Span]:
    """An item's first passage, if it has any text."""
    return [span for span, _ in islice(_passages(items, range(index, index + 1)), 1)]


def _passages(items: Sequence[Item], among: range) -> Iterator[tuple[Span, str]]:
    left = SEARCHED_CHARS
    for index in reversed(among):
        text = items[index].text[: min(left, SEARCHED_ITEM_CHARS, narration_of(items[index]).end)]
        left -= len(text)
        for passage in _PASSAGE.finditer(text):
            words = passage[0].rstrip()
            yield Span(index, TEXT, passage.start(), passage.start() + len(words)), words


def _terms(text: str) -> list[str]:
    """The words in Latin letters, of a text in lower case."""
    return [_stem(word) for word in _WORD.findall(text) if word not in _COMMON]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:STEM_CHARS] if word.isalpha() else word
