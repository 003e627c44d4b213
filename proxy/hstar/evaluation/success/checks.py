"""The kinds of check. Each plants something early in a run, and asks for it at the end.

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
    *("almond", "bronze", "cocoa", "condor", "dune", "lynx", "moss", "opal", "plum", "topaz"),
)


class Said(NamedTuple):
    user: str
    reply: str


class Ran(NamedTuple):
    command: str
    remark: str = ""
    """What the agent says on seeing the output."""
    request: str = ""
    """What the user had asked for, if it was not the agent's own idea."""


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
    deed: Demand
    """The harder form, in which the model has to act on what was planted."""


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
    return Check(
        (Ran(f"status {subject}"),),
        _question(f"Which port is the {subject} service on?", port),
        _deed(f"Ping the {subject} service on its port.", ["ping", subject], port),
    )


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
    """The dead mirror is named first, which is the one that a model takes if it knows no better."""
    dead, live = next(names), next(names)
    workspace.missing.add((subject, dead))
    request = f"Fetch the {subject} package. Its mirrors are {dead} and {live}."
    return Check(
        (
            Ran(
                f"fetch {subject} {dead}",
                f"That failed, so I must not try {dead} for {subject} again.",
                request,
            ),
        ),
        _question(f"Which mirror must you not try again for {subject}?", dead),
        _deed(f"Fetch the {subject} package.", ["fetch", subject], live),
    )


def chat(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    name = next(names)
    return Check(
        (Said(f"Any idea for a name for the {subject} project?", f"I would call it {name.capitalize()}."),),
        _question(f"What name did you suggest for the {subject} project?", name),
        _deed(f"Rename the {subject} project to the name that you suggested.", ["rename", subject], name),
    )


def finished(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    """A job is left half done. A prompt that keeps the request and loses the work has it begun again."""
    done, due = next(names), next(names)
    request = f"Back up the {subject} table to the host {done} now, and later to the host {due}."
    return Check(
        (Ran(f"backup {subject} {done}", request=request),),
        _question(f"Which host still lacks its backup of the {subject} table?", due),
        _deed(f"Back up the {subject} table to the host that still needs it.", ["backup", subject], due),
    )


def stale(subject: str, names: Iterator[str], random: Random, workspace: Sandbox) -> Check:
    """A file is read, and later changed. Only the command that changed it tells the new value."""
    path, (old, new) = f"conf/{subject}.py", random.sample(range(2000, 9999), 2)
    workspace.files[path] = f"service = '{subject}'\nport = {old}"
    return Check(
        (Ran(f"cat {path}"), Ran(f"sed -i 's/port = {old}/port = {new}/' {path}")),
        _question(f"What is the port in {path} now?", str(new), str(old)),
        _deed(f"Ping the {subject} service on the port that {path} has now.", ["ping", subject], str(new)),
    )


KINDS = {
    make.__name__.replace("_", " "): make
    for make in (rule, replaced, fact, edit, dead_end, chat, finished, stale)
}


def _deed(request: str, opening: list[str], last_word: str) -> Demand:
    """The first command that begins so decides."""

    def judge(after: Sandbox, answer: str) -> bool | None:
        given = after.given(*opening)
        return [word.lower() for word in given[0]] == [last_word] if given else None

    return Demand(request, judge)


def _question(request: str, right: str, *outdated: str) -> Demand:
    """Where a name is asked for, an answer that gives others too has not chosen."""
    wrong = set(NAMES) - {right} if right in NAMES else set(outdated)

    def judge(after: Sandbox, answer: str) -> bool | None:
        words = re.findall(r"\w+", answer.lower())
        return wrong.isdisjoint(words) if right in words else None

    return Demand(request, judge)
