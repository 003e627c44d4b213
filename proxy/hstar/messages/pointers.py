"""Messages that point at earlier ones: "what did we decide?", or "unchanged, see above"."""

import re
from collections.abc import Sequence

from hstar.messages.actions import Action, Effect
from hstar.messages.items import Item, Role
from hstar.messages.steps import outcomes
from hstar.messages.writing import QUESTION_MARKS, is_foreign

POINTER_CHARS = 600
"""A longer result has content of its own."""
SHORT_CHARS = 120
"""Of a question or a reaction in a language that has no list of words here."""

_UNCHANGED = re.compile(
    r"unchanged (?:since|from)|(?:not|n't) (?:been )?(?:changed|modified) since"
    r"|same as (?:before|above|the previous)|already (?:been )?(?:read|loaded|shown)"
    r"|\b(?:see|refer to) (?:the |that |your )?(?:above|earlier|previous)"
    r"|\bfile_unchanged\b|^\W*+(?:file |content )?(?:is )?unchanged\b",
    re.I,
)
_BACK_REFERENCE = re.compile(
    r"\b(?:earlier|previously|remind me|I(?:'ve)? forg[eo]t(?:ten)?"
    r"|(?:you|we) (?:remember|recall)|at the (?:start|beginning|outset)"
    r"|a while (?:ago|back)|go(?:ing)? back to|last time|from before"
    r"|(?:I|you|we)(?:'ve| have| had)? (?:said|told|mentioned|gave|discussed|suggested|proposed|recommended"
    r"|agreed|decided|talked|showed|listed|pasted|found|saw)"
    r"|did (?:I|you|we) (?:say|tell|mention|give|discuss|suggest|recommend|agree|decide|find|see))\b"
    r"|之前|忘了|刚才|前面|先ほど",
    re.I,
)
_QUESTION = re.compile(
    r"\?|(?:^|[.!,] )(?:please )?(?:what|which|who|where|why|how|tell me|list|name|repeat|give me"
    r"|when(?= (?:is|are|was|were|do|does|did|will|would|should|can|ha[sd]|have)\b))\b",
    re.I | re.M,
)
_FOREIGN_QUESTION = re.compile(
    rf"[{QUESTION_MARKS[1:]}¿՞吗呢哪谁几嗎誰]|什[么麼]|多少|[ά-ώ][\w ]{{0,40}};(?!\S)|[すた]か(?:。|$)"
    r"|ไหม|มั้ย|อะไร|ไหน|เท่าไ|อย่างไร|ยังไง|ทำไม|เมื่อไ|ใคร|หรือเปล่า|หรือไม่",
    re.M,
)
"""Greek asks with a semicolon. Chinese, Japanese and Thai often ask with a word and no mark."""
_FACT_QUESTION = re.compile(r"\s*+(?:what|which|who|when|where|how m(?:any|uch))\b[^\n?]{1,120}\?", re.I)
_RETRACTION = re.compile(
    r"\W*+(?:(?:no|nope|wait|sorry|oops|correction)\s*+[,.:!—–-]|actually\b|never ?mind|on second thought"
    r"|(?:scrap|scratch|cancel|forget|ignore|undo) (?:that|this|it)\b|that(?:['’]s| is) (?:wrong|not right)"
    r"|不对|算了|等等)",
    re.I,
)
_INTERJECTION = re.compile(r"\s*+[^\s,،]{1,8}[,،] ")
_CHANGE = re.compile(
    r"\b(?:actually|instead|cancel(?:led)?|no longer|any ?more|changed my mind|after all)\b|改成|改用|取消",
    re.I,
)


def says_unchanged(item: Item) -> bool:
    """Is this a result that only refers to an earlier one?"""
    return len(item.text) <= POINTER_CHARS and _UNCHANGED.search(item.text) is not None


def refers_back(text: str) -> bool:
    return _BACK_REFERENCE.search(text) is not None


def is_question(text: str) -> bool:
    return bool(_QUESTION.search(text) or (not text.isascii() and _FOREIGN_QUESTION.search(text)))


def asks_for_fact(text: str) -> bool:
    """Outside English, any short question may."""
    return bool(_FACT_QUESTION.match(text)) or (_is_short_and_foreign(text) and is_question(text))


def takes_back(text: str) -> bool:
    """Does this open by withdrawing or correcting what was just said?

    Outside English, a short message that opens with one word and a comma may. If it agrees, no harm is done.
    """
    return bool(_RETRACTION.match(text) or (_INTERJECTION.match(text) and _is_short_and_foreign(text)))


def _is_short_and_foreign(text: str) -> bool:
    return len(text) <= SHORT_CHARS and is_foreign(text)


def changes_course(text: str) -> bool:
    return _CHANGE.search(text) is not None


def pointed_results(items: Sequence[Item], start: int) -> dict[int, int]:
    """For each result that says "unchanged", the position of the result that it means."""
    newest: dict[object, int] = {}
    pointed = {}
    for index in range(start, len(items)):
        if items[index].role is not Role.ASSISTANT:
            continue
        for action, result in outcomes(items, index):
            if result is None or action.kind is Effect.WRITE:
                continue
            if not says_unchanged(items[result]):
                newest.update(dict.fromkeys(_keys(action), result))
            elif meant := [newest[key] for key in _keys(action) if key in newest]:
                pointed[result] = meant[0]
    return pointed


def _keys(action: Action) -> tuple[object, ...]:
    """The very same call if there was one, and otherwise any read of the same file."""
    return (action.identity, action.path) if action.kind is Effect.READ else (action.identity,)
