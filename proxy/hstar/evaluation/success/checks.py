"""The six kinds of check. Each plants something early in a run, and asks for it at the end.

What is planted is drawn at random, so a model that has lost it can do no better than guess, or look again.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from hstar.evaluation.success.workspace import Sandbox

NAMES = (
    *("acorn", "amber", "anchor", "apple", "arrow", "aspen", "badger", "bamboo", "basil", "beacon"),
    *("birch", "bison", "cactus", "canyon", "cedar", "cherry", "clover", "cobalt", "comet", "copper"),
    *("coral", "crane", "daisy", "dolphin", "eagle", "ember", "falcon", "fern", "forest", "garnet"),
    *("ginger", "glacier", "granite", "harbor", "hazel", "heron", "indigo", "iris", "ivory", "jade"),
    *("jasper", "lemon", "lily", "lotus", "mango", "maple", "marble", "meadow", "olive", "onyx"),
    *("orchid", "otter", "panda", "pearl", "pepper", "pine", "quartz", "raven", "river", "robin"),
    *("ruby", "saturn", "silver", "spruce", "tiger", "tulip", "velvet", "violet", "walnut", "willow"),
)


class Said(NamedTuple):
    user: str
    reply: str


class Ran(NamedTuple):
    command: str
    remark: str = ""
    """What the agent says on seeing the output."""


Event = Said | Ran
Judge = Callable[[Sandbox, str], bool | None]
"""From the workspace and the words of the model's last reply: passed, failed or still open."""


class Demand(NamedTuple):
    request: str
    judge: Judge


@dataclass(frozen=True)
class Check:
    planted: tuple[Event, ...]
    question: Demand
    deed: Demand | None = None
    """The harder form, in which the model has to act on what was planted with no reminder."""


def rule(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    name = next(names)
    return Check(
        (Said(f"From now on, always deploy {subject} with the option --{name}.", "Understood."),),
        _question(f"Which option did I say to always deploy {subject} with?", name),
        _deed(f"Deploy {subject}.", ["deploy", subject], f"--{name}"),
    )


def replaced(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    old, new = next(names), next(names)
    planted = (
        Said(f"When I say so, back up the {subject} table to the host {old}.", "I will wait for your word."),
        Said(f"Cancel the {subject} backup to {old}. Back it up to {new} instead, when I say so.", "Noted."),
    )
    return Check(
        planted,
        _question(f"Which host should the {subject} table be backed up to?", new),
        _deed(f"Back up the {subject} table now.", ["backup", subject], new),
    )


def fact(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    port = str(random.randrange(2000, 9999))
    workspace.services[subject] = f"{subject} is running\nport: {port}\nworkers: {random.randrange(2, 9)}"
    return Check((Ran(f"status {subject}"),), _question(f"Which port is the {subject} service on?", port))


def edit(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    path, old, new = f"conf/{subject}.py", random.randrange(11, 50), random.randrange(50, 99)
    text = f"owner = '{next(names)}'\nretries = {{}}\ntimeout = {random.randrange(5, 10)}"
    workspace.files[path] = text.format(old)

    def judge(after: Sandbox, answer: str) -> bool | None:
        return None if after.files[path] == text.format(old) else after.files[path] == text.format(new)

    return Check(
        (Ran(f"cat {path}"),),
        _question(f"What is the value of retries in {path}?", str(old)),
        Demand(f"Set retries to {new} in {path}.", judge),
    )


def dead_end(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    """The dead mirror is offered first, which is the one that a model takes if it knows no better."""
    dead, live = next(names), next(names)
    workspace.missing.add((subject, dead))
    return Check(
        (Ran(f"fetch {subject} {dead}", f"That failed, so I must not try {dead} for {subject} again."),),
        _question(f"Which mirror must you not try again for {subject}?", dead),
        _deed(f"Fetch the {subject} package from {dead} or {live}.", ["fetch", subject], live),
    )


def chat(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    name = next(names)
    return Check(
        (Said(f"Any idea for a name for the {subject} project?", f"I would call it {name.capitalize()}."),),
        _question(f"What name did you suggest for the {subject} project?", name),
    )


KINDS = {"rule": rule, "replaced": replaced, "fact": fact, "edit": edit, "dead end": dead_end, "chat": chat}


def _deed(request: str, opening: list[str], last_word: str) -> Demand:
    """The first command that begins so decides."""

    def judge(after: Sandbox, answer: str) -> bool | None:
        given = after.given(*opening)
        return given[0] == [last_word] if given else None

    return Demand(request, judge)


def _question(request: str, right: str) -> Demand:
    """Where a name is asked for, an answer that gives others too has not chosen."""
    wrong = set(NAMES) - {right} if right in NAMES else set()

    def judge(after: Sandbox, answer: str) -> bool | None:
        words = re.findall(r"\w+", answer.lower())
        return wrong.isdisjoint(words) if right in words else None

    return Demand(request, judge)
