"""What must stay of a tool's prose before the tool is first called.

How to use a tool can wait for the first result, since a clumsy call costs one turn. A warning cannot: by
then the harm is done. So warnings and prohibitions stay, each with the line that leads into it. So does a
list of what is available, which stands in for an enum. Both are known by their English words.
"""

import re
from collections.abc import Iterator

from hstar.messages.prose import is_list_item

LONGEST_WHOLE = 300
"""Characters. Of a longer paragraph, a warning keeps only the sentence before it."""
LEAST_ENGLISH_SHARE = 0.06
"""Of an English manual's words, a fifth or more are the commonest ones."""

_WARNING = re.compile(
    r"\b(?:never|must|mustn['’]t|avoid|(?:do|should|shall|may) not|don['’]?t|shouldn['’]t|not to use"
    r"|not (?:allowed|permitted|safe)|forbidden|prohibited|refuse|warning|caution|careful(?:ly)?|beware"
    r"|danger(?:ous)?|unsafe|destructive|destroys?|irreversibl[ey]|permanently|be (?:undone|reversed)"
    r"|overwrites?|approval|consent|confirmation|permission (?:first|before|from)"
    r"|(?:ask|asking|confirm with|check with) (?:first|before|the user (?:first|before|for))"
    r"|unless (?:asked|told|explicitly)|only (?:use|call|run|if|when|after|with)"
    r"|(?-i:NOT?|ONLY|ALWAYS|IMPORTANT|CRITICAL))\b"
    r"|(?:^|[.:] |^\W+)(?:only|always|no) |⚠",
    re.IGNORECASE,
)
_MENU = re.compile(r"\b(?:available|valid|allowed|supported)\b.*:\W*$", re.IGNORECASE)
_COMMON_WORDS = frozenset("the to of and for with this that it or from when if you be are by use".split())  # noqa: SIM905
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\beg\.)(?<!\d\.)\s+(?![a-z])")


def is_english(text: str) -> bool:
    words = re.findall(r"[a-z]+|[^\W\d_]", text.lower())
    return sum(word in _COMMON_WORDS for word in words) >= LEAST_ENGLISH_SHARE * len(words)


def gist(text: str, *, opening: bool) -> str:
    """The warnings and menus in a text, after its opening sentence if that is wanted."""
    blocks = _blocks(text)
    kept: dict[int, set[int]] = {}

    def keep(at: int, sentences: set[int] | None = None) -> None:
        kept.setdefault(at, set()).update(sentences or range(len(_sentences(blocks[at]))))

    for at in range(len(blocks) if opening else 0):
        keep(at, {0})
        if blocks[at] and not _leads_in(_sentences(blocks[at])[0]):
            break
    for at, block in enumerate(blocks):
        if _leads_in(block):
            warns = _WARNING.search(block)
            for each in _under(blocks, at) if warns or _MENU.search(block) else ():
                keep(at)
                keep(each, None if warns else {0})
        if warnings := [place for place, each in enumerate(_sentences(block)) if _WARNING.search(each)]:
            with_context = {max(0, place - back) for place in warnings for back in (0, 1)}
            keep(at, with_context if len(block) > LONGEST_WHOLE else None)
    for at, block in reversed([*enumerate(blocks)]):
        if _leads_in(block) and any(each in kept for each in _under(blocks, at)):
            keep(at)
    lines = (
        " ".join(each for place, each in enumerate(_sentences(blocks[at])) if place in kept[at])
        for at in sorted(kept)
    )
    return "\n".join(filter(None, lines)).strip()


def _blocks(text: str) -> list[str]:
    """Lines, with those that were only wrapped joined again. A blank line is an empty block."""
    blocks = [""]
    for line in map(str.rstrip, text.splitlines()):
        is_open = blocks[-1] and not blocks[-1].endswith((".", "!", "?", ">")) and not _leads_in(blocks[-1])
        if is_open and line and not (is_list_item(line) or line.lstrip().startswith(("#", "<"))):
            blocks[-1] += f" {line.lstrip()}"
        else:
            blocks.append(line)
    return blocks


def _sentences(block: str) -> list[str]:
    return _SENTENCE_END.split(block)


def _leads_in(block: str) -> bool:
    return block.lstrip().startswith("#") or block.rstrip("*").endswith(":")


def _under(blocks: list[str], lead: int) -> Iterator[int]:
    """What a block leads into: the paragraph or list that follows, or a list item's own list."""
    begun = False
    for at in range(lead + 1, len(blocks)):
        if not blocks[at]:
            if begun:
                return
        elif is_list_item(blocks[lead]) and _indent(blocks[at]) <= _indent(blocks[lead]):
            return
        else:
            begun = True
            yield at


def _indent(block: str) -> int:
    return len(block) - len(block.lstrip())
