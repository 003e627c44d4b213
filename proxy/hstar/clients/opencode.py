"""opencode. Its database and `opencode export` both give a message as its info and its parts."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from hstar.clients.base import Client, OwnCompaction
from hstar.clients.setup import HUGE_WINDOW, KEY_VARIABLE, OUTPUT_CAP, Launch, Overrides, laid_over
from hstar.clients.transcript import Gathered, call_of, texts_in
from hstar.dialects.shapes import dig, objects, parse_object
from hstar.jsonio import Json
from hstar.messages.items import Item, Role

PARTS_QUERY = """
    SELECT message.session_id, message.id, message.data, part.data
    FROM message JOIN part ON part.message_id = message.id
    ORDER BY message.session_id, message.time_created, message.id, part.id
"""


class Opencode(Client):
    name = "opencode"
    programs = ("opencode",)
    own_compaction = OwnCompaction(
        "opencode",
        "What did we do so far?",
        "set compaction.auto and compaction.prune to false in opencode.json",
    )
    usual_head = 7_000
    lean_loss = "subagents, skills, the to-do list and fetching web pages"
    passing_notes = ("<system-reminder>\n# Plan Mode", "<system-reminder>\nYour operational mode has changed")

    def set_up(self, launch: Launch) -> Overrides:
        limit = {"context": HUGE_WINDOW, "output": OUTPUT_CAP}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": launch.v1, "apiKey": f"{{env:{KEY_VARIABLE}}}"},
            "models": {model: {"limit": limit} for model in launch.models},
        }
        ours: Json = {
            "model": f"hstar/{launch.model}",
            "provider": {"hstar": provider},
            "compaction": {"auto": False, "prune": False},
        }
        if launch.lean:  # not under `permission`, where it could replace a rule of the user's
            ours["tools"] = dict.fromkeys(("task", "skill", "todowrite", "webfetch"), False)
        variable = "OPENCODE_CONFIG_CONTENT"
        return Overrides(
            variables={variable: laid_over(launch.environ.get(variable, "").encode(), variable, ours)}
        )


def is_export(record: Any) -> bool:
    return dig(record, dict, "messages", 0, "info") is not None


def read_export(record: Json) -> Gathered:
    gathered = Gathered()
    for message in objects(record, "messages"):
        _add(message.get("info"), objects(message, "parts"), gathered)
    return gathered


def read_rows(rows: Iterable[tuple[str, ...]]) -> tuple[Gathered, int]:
    """One conversation's rows from the query, and how many of them were broken."""
    gathered, broken = Gathered(), 0
    for message, its_rows in groupby(rows, itemgetter(1, 2)):
        info, parts = parse_object(message[1]), [parse_object(row[3]) for row in its_rows]
        broken += [info, *parts].count(None)
        _add(info, objects(parts), gathered)
    return gathered, broken


def _add(info: Any, parts: list[Json], to: Gathered) -> None:
    to.items += _items(info, parts)
    if dig(info, str, "role") == "user":
        own = (part for part in parts if not (part.get("synthetic") or part.get("ignored")))
        to.note_typed(texts_in([part], "text") for part in own)


def _items(info: Any, parts: list[Json]) -> Iterator[Item]:
    """A call and its result are one part. opencode's own summary is left out."""
    role, text = dig(info, str, "role"), texts_in([part for part in parts if not part.get("ignored")], "text")
    if role == "user" and text:
        yield Item(Role.USER, text)
    if role != "assistant" or dig(info, bool, "summary"):
        return
    uses = [part for part in parts if part.get("type") == "tool"]
    calls = [
        call_of(dig(use, str, "callID"), dig(use, str, "tool"), dig(use, dict, "state", "input"))
        for use in uses
    ]
    yield Item(Role.ASSISTANT, text, texts_in(parts, "reasoning"), tuple(calls))
    for call, use in zip(calls, uses, strict=True):
        result = dig(use, str, "state", "output") or dig(use, str, "state", "error") or ""
        yield Item(Role.TOOL, result, answers=call.id)
