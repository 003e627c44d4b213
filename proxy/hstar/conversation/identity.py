"""Which run a request belongs to. This is decided once, here, and everything else goes by the answer.

The run owns the conversation's name, its state, its user's steering and its place in a pool. Plans need
no owner: each is filed under the hash of the very messages that it rewrites.

Several runs may be able to continue as a request does, as when agents work on one task. The request then
goes to the one that fits it most exactly. Runs that cannot be told apart take their turns in order.
"""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b
from itertools import islice
from math import inf

from cachetools import LRUCache

from hstar.conversation.notes import Waymark, waymarks
from hstar.conversation.trail import Trail, first_answer, signature
from hstar.dialects.base import Reply
from hstar.dialects.transcript import Transcript
from hstar.messages.retelling import retelling_in

MAX_RUNS = 4096
MAX_ALIKE = 128
"""Runs that are compared at one place, such as agents that all begin on one task."""
WAITING_SECONDS = 600
"""A run that has been silent for longer yields to a newer one that looks the same."""
CLOCK_SKEW_SECONDS = 3600
BRIEF_CHARS = 20
"""A call's argument that ends in a line of this length may be a subagent's task."""
OPENING_CHARS = 600
LEAST_RETOLD_TOKENS = 1000

_ANSWERED = "answered"
"""Runs that have had one turn are also filed under its reply."""
_ID = re.compile(r"[0-9a-f]{8}([0-9a-f]{8})")
_ASKS_FOR_LABEL = re.compile(
    r"\b(?:generat|writ|creat|suggest|giv)\w*\b[^.\n]{0,80}(?<! with a )\b(?:title|commit messages?)\b"
    r"|\btitle gen|\bnaming an? (?:\w+ )?(?:session|conversation|chat)\b",
    re.I,
)


class Kin(StrEnum):
    """How a request is related to those before it."""

    CONTINUATION = "continuation"
    FORK = "fork"
    """It has another run's history, but goes back in it or has another persona."""
    SUBAGENT = "subagent"
    SIDE_REQUEST = "side_request"
    """The client asks for something of its own, such as a title or a summary."""
    STRANGER = "stranger"


@dataclass(eq=False, slots=True)
class Run:
    id: str
    workspace: str
    name: str
    """The conversation's. Runs that began with the same persona and task share it."""
    trail: Trail
    began: float
    seen: float = -inf
    overtaken: bool = False
    """It was silent already when a run that has caught up with it began."""
    reply: int | None = None
    """The signature of its last reply."""
    echoed: bool = False
    """Its newest step is the very reply that it was given, so no other run can claim that step."""
    task_type: str = ""
    is_subagent: bool = False


@dataclass(frozen=True, slots=True)
class Kinship:
    run: Run
    kin: Kin
    parent: str | None = None
    """The id of the run that it came from."""
    shrank: bool = False
    """The client has dropped much of the run's history."""

    @property
    def inherits(self) -> bool:
        """It has its parent's history, and so starts with its state and its user's choices."""
        return self.parent is not None and self.kin is not Kin.SUBAGENT


class Resolver:
    def __init__(self, new_id: Callable[[], str]) -> None:
        self._new_id = new_id
        self._runs: OrderedDict[tuple[str, str], Run] = OrderedDict()
        self._filed: dict[tuple[str, object], dict[Run, None]] = {}
        self._briefed_by: LRUCache[tuple[str, int], str] = LRUCache(MAX_RUNS)

    def continued(self, workspace: str, transcript: Transcript, trail: Trail, now: float) -> Run | None:
        """The run in memory that the request goes on with. Nothing is changed."""
        runs = self._near(workspace, transcript, trail)

        def fit(run: Run) -> tuple[object, ...]:
            was, waiting = run.trail, now - run.seen < WAITING_SECONDS and not run.overtaken
            return (
                run.reply == trail.newest and was.said == trail.said_before,
                run.echoed and was.said == trail.said,
                was.is_start_of(transcript.chain),
                (was.persona.digest, was.persona.exactly) == (trail.persona.digest, trail.persona.exactly),
                was.persona.digest == trail.persona.digest,
                was.said == trail.said_before,
                waiting,
                -run.seen if waiting else run.seen,
            )

        return max((run for run in runs if trail.persona.resembles(run.trail.persona)), key=fit, default=None)

    def at_once(self, workspace: str, transcript: Transcript, trail: Trail, now: float) -> Kinship | None:
        """None if the answer may lie further back, and so in the store."""
        if trail.said_before is None:
            return self._settled(self._first_turn(workspace, transcript, trail, now), trail, now)
        if run := self.continued(workspace, transcript, trail, now):
            return self._settled(
                Kinship(run, Kin.CONTINUATION, shrank=trail.shrank_from(run.trail)), trail, now
            )
        return None

    def from_further_back(
        self, workspace: str, transcript: Transcript, trail: Trail, now: float, notes: Mapping[bytes, str]
    ) -> Kinship:
        """After a restart, turns that went elsewhere, a step back or a change of persona."""
        return self._settled(self._by_waymarks(workspace, transcript, trail, now, notes), trail, now)

    def replied(self, run: Run, reply: Reply) -> None:
        said = signature(reply.text, reply.calls)
        if run.trail.said_before is None and self._runs.get((run.workspace, run.id)) is run:
            self._unfile(run)
            run.reply = said
            self._file(run)
        run.reply = said
        for text in (text for call in reply.calls for _, text in call.fields):
            if len(last_line := text.rstrip().rpartition("\n")[2].strip()) >= BRIEF_CHARS:
                self._briefed_by[run.workspace, hash(last_line)] = run.id

    def abandon(self, run: Run) -> None:
        """A first turn failed. Its retry will be a new run, whose second turn this one must not claim."""
        if run.trail.said_before is None:
            self._unfile(run)

    def _first_turn(self, workspace: str, transcript: Transcript, trail: Trail, now: float) -> Kinship:
        if not trail.persona.has_tools and _is_side_request(transcript):
            return Kinship(self._begin(workspace, trail, now), Kin.SIDE_REQUEST)
        if run := self._first_answered(workspace, transcript, trail):
            run.name = name_of(workspace, trail)  # or a pool would send all who say hello to one server
            return Kinship(run, Kin.CONTINUATION)
        parent = self._briefed_by.get((workspace, trail.task.last_line))
        run = self._begin(workspace, trail, now)
        run.is_subagent = parent is not None
        return Kinship(run, Kin.SUBAGENT if parent else Kin.STRANGER, parent)

    def _first_answered(self, workspace: str, transcript: Transcript, trail: Trail) -> Run | None:
        """A run whose first turn had another shape: it was a greeting, or held files that have moved."""
        runs = self._at(workspace, [(_ANSWERED, first_answer(transcript))])
        alike = (run for run in runs if trail.persona.resembles(run.trail.persona))
        return next((run for run in alike if trail.task.resembles(run.trail.task)), None)

    def _beheaded(self, workspace: str, trail: Trail) -> Run | None:
        """A run whose client has dropped the task, or put a summary in its place.

        Strangers may have a reply in common, so this is the last thing to try.
        """
        for run in self._at(workspace, trail.tips):
            was = run.trail
            if trail.persona.resembles(was.persona) and trail.goes_on_from(was):
                lacks_its_reply = run.reply is not None and trail.tips[0] == was.tips[0]
                if not lacks_its_reply and (run.reply == trail.newest or trail.shrank_from(was)):
                    return run
        return None

    def _by_waymarks(
        self, workspace: str, transcript: Transcript, trail: Trail, now: float, notes: Mapping[bytes, str]
    ) -> Kinship:
        marks, source = list(waymarks(workspace, transcript, trail)), None
        passed = {mark.said for mark in marks[:-1]}
        usable = [
            each for each in marks[::-1] if each.is_telling or each.said in (trail.said, trail.said_before)
        ]
        for mark, run_id, name in self._once_at(workspace, trail, usable, notes):
            if (run := self._runs.get((workspace, run_id))) is None:
                if source is None:
                    return Kinship(
                        Run(run_id, workspace, name or name_of(workspace, trail), trail, now),
                        Kin.CONTINUATION,
                    )
            elif mark.is_telling and run.trail.said in passed and trail.persona.resembles(run.trail.persona):
                return Kinship(run, Kin.CONTINUATION)
            elif mark.is_telling and run.trail.said != trail.said:
                source = source or run
        if run := self._first_answered(workspace, transcript, trail) or self._beheaded(workspace, trail):
            return Kinship(run, Kin.CONTINUATION, shrank=trail.shrank_from(run.trail))
        others = (run for run in self._near(workspace, transcript, trail) if trail.shares_a_tip(run.trail))
        source, run = next(others, source), self._begin(workspace, trail, now)
        if source is None:
            return Kinship(run, Kin.STRANGER)
        if trail.persona.resembles(source.trail.persona):
            run.name = source.name
        elif source.trail.persona.has_tools and not trail.persona.has_tools:
            return Kinship(run, Kin.SIDE_REQUEST, source.id)
        return Kinship(run, Kin.FORK, source.id)

    def _once_at(
        self, workspace: str, trail: Trail, marks: Sequence[Waymark], notes: Mapping[bytes, str]
    ) -> Iterator[tuple[Waymark, str, str]]:
        """The id and any name of each run that stands or stood at a waymark, the likeliest first."""
        latest = [(mark, mark.own_key) for mark in marks[:2]]
        for mark, key in [*latest, *((each, key) for each in marks for key in (each.own_key, each.any_key))]:
            for run in self._filed.get((workspace, (trail.task.digest, mark.said)), ()):
                yield mark, run.id, run.name
            if key in notes:
                run_id, _, name = notes[key].partition(" ")
                yield mark, run_id, name

    def _near(self, workspace: str, transcript: Transcript, trail: Trail) -> Iterator[Run]:
        """The runs that the request may continue, if its preamble is theirs."""
        places = [*trail.places(trail.said_before or b""), *trail.places(trail.said), *trail.tips]
        return (run for run in self._at(workspace, places) if trail.may_continue(run.trail, transcript.chain))

    def _at(self, workspace: str, places: Iterable[object]) -> Iterable[Run]:
        filed = filter(None, (self._filed.get((workspace, place)) for place in places))
        return dict.fromkeys(run for alike in filed for run in islice(reversed(alike), MAX_ALIKE))

    def _begin(self, workspace: str, trail: Trail, now: float) -> Run:
        return Run(self._new_id(), workspace, name_of(workspace, trail), trail, now)

    def _settled(self, kinship: Kinship, trail: Trail, now: float) -> Kinship:
        """The run now stands where the request does. Nothing goes on from a side request."""
        if kinship.kin is Kin.SIDE_REQUEST:
            return kinship
        self._unfile(run := kinship.run)
        if trail.said != run.trail.said:
            run.echoed = run.reply == trail.newest
        run.trail, run.seen, run.overtaken, run.reply = trail, now, False, None
        if trail.said_before:
            alike = self._filed.get((run.workspace, (trail.task.digest, trail.said)), {})
            for other in islice(reversed(alike), MAX_ALIKE):
                other.overtaken |= other.seen < run.began
        self._file(run)
        self._runs[run.workspace, run.id] = run
        self._runs.move_to_end((run.workspace, run.id))
        if len(self._runs) > MAX_RUNS:
            self._unfile(self._runs.popitem(last=False)[1])
        return kinship

    def _file(self, run: Run) -> None:
        for key in _keys_of(run):
            self._filed.setdefault(key, {})[run] = None

    def _unfile(self, run: Run) -> None:
        for key in _keys_of(run):
            if (alike := self._filed.get(key)) is not None:
                alike.pop(run, None)
                if not alike:
                    del self._filed[key]


def new_run_id(chance: bytes, now: float) -> str:
    """Eight random hex digits, then eight for its start, so that its rows are quick to find."""
    return f"{chance[:4].hex()}{int(now):08x}"


def earliest_time(run: str) -> float | None:
    """No turn of the run is older than this. None if the text is no run's id."""
    found = _ID.fullmatch(run)
    return int(found[1], 16) - CLOCK_SKEW_SECONDS if found else None


def name_of(workspace: str, trail: Trail) -> str:
    return blake2b(workspace.encode() + trail.persona.digest + trail.task.digest, digest_size=6).hexdigest()


def _keys_of(run: Run) -> list[tuple[str, object]]:
    trail = run.trail
    answered = [(_ANSWERED, run.reply)] if trail.said_before is None and run.reply is not None else []
    return [(run.workspace, place) for place in (*trail.places(trail.said), *trail.tips, *answered)]


def _is_side_request(transcript: Transcript) -> bool:
    """Of a first turn with no tools. If it was a chat after all, that begins with its second."""
    system, items = transcript.preamble.texts, transcript.items
    if any(_ASKS_FOR_LABEL.search(text, 0, OPENING_CHARS) for text in (*system, *(i.text for i in items))):
        return True
    return transcript.size_from() > LEAST_RETOLD_TOKENS and retelling_in(items, system) is not None
