"""Search a history for the passages that a message is about, by BM25."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from math import log
from typing import NamedTuple

from hstar.compaction.plan import Span
from hstar.compaction.render import spell
from hstar.compaction.stems import folded, stems
from hstar.messages.actions import Action, Effect, Place, actions_of, narration_of, text_at
from hstar.messages.items import Item
from hstar.messages.steps import causes
from hstar.messages.verdicts import only_acknowledges
from hstar.messages.writing import NOT_LATIN, QUESTION_MARKS, STOPS, is_foreign

PASSAGE_CHARS = 480
"""A few sentences: enough to stand alone, and several fit in the room for a recall."""
QUERY_TERMS = 40
SEARCHED_CHARS = 2_000_000
"""Of the whole history. This bounds the time that a search takes."""
SEARCHED_ITEM_CHARS = 60_000
CALL_CHARS = 200
STEM_CHARS = 7
K1, B = 1.2, 0.5
NEAR_PASSAGES, NEAR_WEIGHT = 4, 0.06
"""A passage is partly about what is said around it, since talk does not name its subject each time."""
CLOSE_SHARE = 0.55
ALIKE_SHARE = 0.4
UNSEEN_WEIGHT = 0.5
"""In coverage, of a word that no passage has, in a language whose "which" and "remind me" are not listed."""

_PASSAGE = re.compile(
    rf"\S.{{0,{PASSAGE_CHARS}}}\Z"
    rf"|\S.{{{PASSAGE_CHARS // 4},{PASSAGE_CHARS}}}(?:\n|[.!?](?=\s)|[{STOPS}{QUESTION_MARKS[1:]}])"
    rf"|\S.{{0,{PASSAGE_CHARS}}}(?=\s)|\S.{{0,{PASSAGE_CHARS}}}",
    re.S,
)
_WORD = re.compile(rf"[^\W_{NOT_LATIN}]{{2,}}")
_FILE_NAME = r"\w{2,}+\.[a-z]{1,4}+\b"
_IDENTIFIER = re.compile(rf"\b(?=({_FILE_NAME})|)(\w++)", re.A)
_CODE_NAME = re.compile(rf"\b{_FILE_NAME}|" r"\b(?:_*+[^\W_]++_\w*+|[a-z]{2,}+[A-Z]\w++)", re.A)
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


def search(items: Sequence[Item], among: range, query: str) -> list[Hit]:
    """The passages that share words with the query, best first. If it names code, they must name that too."""
    asked = folded(query)
    names = list(dict.fromkeys(map(str.lower, _CODE_NAME.findall(query))))[-QUERY_TERMS:]
    words = list(dict.fromkeys(_terms(asked)))[-QUERY_TERMS:]
    pieces = list(dict.fromkeys(stems(asked)))[-QUERY_TERMS:]
    fold = str.lower if query.isascii() else folded
    passages = [(span, _matches(fold(text), names, words, pieces)) for span, text in _indexed(items, among)]
    having = Counter(term for _, counts in passages for term in counts)
    rarity = {
        term: log(1 + (len(passages) - having[term] + 0.5) / (having[term] + 0.5))
        for term in (*names, *words, *pieces)
    }
    unseen = UNSEEN_WEIGHT if is_foreign(query) else 1
    whole = sum(weight if having[term] else weight * unseen for term, weight in rarity.items())
    hits = []
    for position, (span, counts) in enumerate(passages):
        if not counts or (names and counts.keys().isdisjoint(names)):
            continue
        near = passages[max(0, position - NEAR_PASSAGES) : position + NEAR_PASSAGES + 1]
        weighed: dict[str, float] = defaultdict(float, counts)
        for term in (term for _, theirs in near for term in theirs):
            weighed[term] += NEAR_WEIGHT
        damping = K1 * (1 - B + B * (span.end - span.start) / PASSAGE_CHARS)
        score = sum(rarity[term] * count * (K1 + 1) / (count + damping) for term, count in weighed.items())
        coverage = sum(rarity[term] for term in counts) / whole
        hits.append(Hit(score, coverage, span, tuple(sorted(counts, key=having.__getitem__))))
    return _led_by_subject(sorted(hits, reverse=True), having)


def _led_by_subject(hits: list[Hit], having: Counter[str]) -> list[Hit]:
    """The same request about another thing may share more words than a passage on the subject does."""
    close = (hit for hit in hits if hit.score >= CLOSE_SHARE * hits[0].score and len(hit.terms) > 1)
    lead = min(close, key=lambda hit: having[hit.terms[0]], default=None)
    return sorted(hits, key=lambda hit: hit is not lead)


def is_look_alike(items: Sequence[Item], hit: Hit, best: Hit) -> bool:
    """It says much the same as the best, of another thing."""
    lacks_subject = best.terms[0] not in hit.terms and set(hit.terms) <= set(best.terms)
    return lacks_subject and reads_alike(items, hit, best)


def reads_alike(items: Sequence[Item], hit: Hit, best: Hit) -> bool:
    own, others = (words_of(spell([each.span], items)) for each in (hit, best))
    return len(own & others) >= ALIKE_SHARE * len(own)


def words_of(text: str) -> set[str]:
    text = folded(text)
    return {*_terms(text), *stems(text)}


def opening_passage(items: Sequence[Item], index: int) -> list[Span]:
    """An item's first passage, if it has any text."""
    return [span for span, _ in islice(_passages(items[index], index, narration_of(items[index])), 1)]


def _matches(text: str, names: list[str], words: list[str], pieces: list[str]) -> Counter[str]:
    # Looking for a stem is far quicker than splitting a passage into words.
    terms = [term for term in _terms(text) if term in words] if any(word in text for word in words) else []
    if any(name in text for name in names):
        terms += [name for found in _IDENTIFIER.findall(text) for name in found if name in names]
    if pieces and not text.isascii():
        terms += [piece for piece in pieces for _ in range(text.count(piece))]
    return Counter(terms)


def _indexed(items: Sequence[Item], among: range) -> Iterator[tuple[Span, str]]:
    """What was said, returned or written to a file, newest first, with the text by which it is found."""
    fetched_by, left = causes(items, among.start), SEARCHED_CHARS
    for index in reversed(among):
        item = items[index]
        actor, action = fetched_by.get(index, (index, None))
        if action and only_acknowledges(action, item.text):
            continue
        # A result seldom says what it is the result of.
        call = f" {_subject_of(items[actor], action)}" if action else ""
        for place in (*_written(item), narration_of(item)):
            place = place._replace(end=min(place.end, place.start + min(left, SEARCHED_ITEM_CHARS)))
            left -= place.end - place.start
            yield from ((span, text + call) for span, text in reversed(list(_passages(item, index, place))))


def _subject_of(item: Item, action: Action) -> str:
    if main := action.command or action.path_at:
        return text_at(item.parts, main)[:CALL_CHARS]
    return " ".join([action.name, *(text_at(item.parts, each.value) for each in action.arguments)])[
        :CALL_CHARS
    ]


def _written(item: Item) -> Iterator[Place]:
    for action in actions_of(item):
        if action.kind is Effect.WRITE:
            yield from (each.value for each in action.arguments if each.value != action.path_at)


def _passages(item: Item, index: int, place: Place) -> Iterator[tuple[Span, str]]:
    for passage in _PASSAGE.finditer(item.parts[place.part], place.start, place.end):
        words = passage[0].rstrip()
        yield Span(index, place.part, passage.start(), passage.start() + len(words)), words


def _terms(text: str) -> list[str]:
    """The words in Latin letters, of a text in lower case."""
    return [_stem(word) for word in _WORD.findall(text) if word not in _COMMON]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:STEM_CHARS] if word.isalpha() else word
