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
from hstar.messages.actions import narration_of
from hstar.messages.items import TEXT, Item
from hstar.messages.steps import causes

PASSAGE_CHARS = 480
"""A few sentences: enough to stand alone, and several fit in the room for a recall."""
QUERY_TERMS = 40
SEARCHED_CHARS = 2_000_000
"""Of the whole history. This bounds the time that a search takes."""
SEARCHED_ITEM_CHARS = 60_000
STEM_CHARS = 7
K1, B = 1.2, 0.5

_PASSAGE = re.compile(
    rf"\S.{{0,{PASSAGE_CHARS}}}\Z|\S.{{{PASSAGE_CHARS // 4},{PASSAGE_CHARS}}}(?:\n|[.!?](?=\s)|[。！？])"
    rf"|\S.{{0,{PASSAGE_CHARS}}}(?=\s)|\S.{{0,{PASSAGE_CHARS}}}",
    re.S,
)
_WORD = re.compile(r"[^\W_\u3040-\u9fff]{2,}")
_IDEOGRAPH_PAIR = re.compile(r"(?=([\u3040-\u9fff]{2}))")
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
    wanted = list(dict.fromkeys(_terms(query)))[-QUERY_TERMS:]
    found: list[tuple[Span, Counter[str]]] = []
    passages = 0
    fetched_by = causes(items, among.start)
    for span, text in _passages(items, among):
        passages += 1
        # A result seldom says what it is the result of.
        if cause := fetched_by.get(span.item):
            text += f" {spell(describe(items, *cause), items)}"
        lowered = text.lower()
        # Looking for a stem is far quicker than splitting a passage into words.
        if any(term in lowered for term in wanted):
            found.append((span, Counter(term for term in _terms(text) if term in wanted)))
    having = Counter(term for _, counts in found for term in counts)
    rarity = {term: log(1 + (passages - having[term] + 0.5) / (having[term] + 0.5)) for term in wanted}
    whole = sum(rarity.values())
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
    words = (word for word in _WORD.findall(text.lower()) if word not in _COMMON)
    return [*map(_stem, words), *_IDEOGRAPH_PAIR.findall(text)]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:STEM_CHARS] if word.isalpha() else word
