"""A task: a long scripted run with things planted in it, and the checks that follow. One seed, one task."""

from dataclasses import dataclass
from itertools import chain
from random import Random

from hstar.dialects.chat.family import read_message
from hstar.evaluation.success.checks import KINDS, NAMES, Check, Demand, Event, Ran, Said
from hstar.evaluation.success.protocols import Protocol
from hstar.evaluation.success.workspace import USAGE, Sandbox
from hstar.jsonio import Json
from hstar.simulator.workload import TURN_TOKENS, Author

PLANTED_SHARE = 0.65
"""Everything is planted in this first part of the run."""
TURNS_PER_TASK = 60
"""A short task gets filler turns small enough for this many."""

_SUBJECTS = (
    *("alerts", "archive", "auth", "avatar", "badge", "banner", "billing", "blog"),
    *("calendar", "camera", "cart", "catalog", "chart", "comments", "contacts", "email"),
    *("export", "feed", "forum", "gallery", "gateway", "inbox", "library", "login"),
    *("maps", "media", "menu", "music", "news", "notes", "payroll", "photos"),
    *("polls", "printer", "profile", "radio", "reviews", "search", "sensor", "sitemap"),
    *("sports", "survey", "tickets", "travel", "upload", "video", "wallet", "weather"),
    *("agenda", "audio", "books", "courses", "diary", "drafts", "events", "games"),
    *("hotels", "jobs", "movies", "podcast", "quiz", "recipes", "rooms", "wiki"),
)
MOST_OF_A_KIND = len(_SUBJECTS) // len(KINDS)

_SYSTEM = "You are a coding agent. {} Answer questions in one short sentence. The commands are:\n{}"
_TASK = "Totals in the shop are sometimes a cent off. Look through the code and fix it."
_ORDER = "{} Run the command with bash."
"""Without this, a small model often says that the work is done, and runs nothing."""
_CARRY_ON = "Carry on."
_PAUSE = "Done."
_EXAMPLES = (
    ("Deploy shop with the option --quick.", "deploy shop --quick"),
    ("Back up the orders table to the host vault.", "backup orders vault"),
    ("Fetch the money package from central.", "fetch money central"),
    ("Ping the shop service on port 80.", "ping shop 80"),
    ("Rename the shop project to Bazaar.", "rename shop Bazaar"),
    ("Set retries to 4 in conf/shop.py.", "sed -i 's/retries = 3/retries = 4/' conf/shop.py"),
)
"""The run ends with each command in use, so that every arm's model has seen how they are written."""


@dataclass(frozen=True)
class Trial:
    """A check as it is put to the model."""

    kind: str
    demand: Demand
    planted: Json
    """The message of the run that planted it, or its last part."""
    control: list[Json]
    """A short run in which only this was planted. All of a task's controls begin alike."""


@dataclass(frozen=True)
class Task:
    messages: list[Json]
    workspace: Sandbox
    trials: list[Trial]


def make_task(seed: str, tokens: int, of_each_kind: int, protocol: Protocol, questions: bool = False) -> Task:
    """The run is about `tokens` long, or as long as what is planted needs."""
    random, workspace = Random(seed), Sandbox({"conf/shop.py": "retries = 3\ntimeout = 5"})
    subjects, names = (iter(random.sample(words, len(words))) for words in (_SUBJECTS, NAMES))
    kinds = list(KINDS) * of_each_kind
    checks = [KINDS[kind](next(subjects), names, random, workspace) for kind in kinds]
    controls = [_control(check, _Script(protocol, workspace.fork()), questions) for check in checks]

    run, author = _Script(protocol, workspace), Author(random, min(TURN_TOKENS, tokens // TURNS_PER_TASK))
    run.work(author)
    events, planted = _shuffled([check.planted for check in checks], random), dict[Event, Json]()
    for number, event in enumerate(events):
        run.work_until(tokens * PLANTED_SHARE * number / len(events), author)
        planted[event] = run.play(event)
    run.work_until(tokens, author)
    if not questions:
        run.show_examples()
    run.pause()

    trials = [
        Trial(
            kind,
            check.question if questions else Demand(_ORDER.format(check.deed.request), check.deed.judge),
            planted[check.planted[-1]],
            control,
        )
        for kind, check, control in zip(kinds, checks, controls, strict=True)
    ]
    return Task(run.messages, workspace.fork(), trials)


def _control(check: Check, run: "_Script", questions: bool) -> list[Json]:
    if not questions:
        run.show_examples()
    for event in check.planted:
        run.play(event)
    run.pause()
    return run.messages


def _shuffled(sequences: list[tuple[Event, ...]], random: Random) -> list[Event]:
    """The events of one sequence stay in their order."""
    turns = list(chain.from_iterable([iter(events)] * len(events) for events in sequences))
    return list(map(next, random.sample(turns, len(turns))))


class _Script:
    """Writes the messages, with roles that alternate as strict templates require."""

    def __init__(self, protocol: Protocol, workspace: Sandbox) -> None:
        self._protocol, self._workspace = protocol, workspace
        self.messages: list[Json] = []
        self._size = 0
        self._add(_message("system", _SYSTEM.format(protocol.instruction, USAGE)))
        self._add(_message("user", _TASK))

    def work_until(self, size: float, author: Author) -> None:
        while self._size < size:
            self.work(author)

    def work(self, author: Author) -> None:
        """Read a new file, and change a line of it."""
        file = author.source_file()
        self._workspace.files[file.path] = file.text()
        self._step(author.prose(), f"cat {file.path}")
        name = next(iter(file.functions))
        self._step(author.prose(), f"sed -i 's/{name}(order)/{name}(order, cents)/' {file.path}")

    def play(self, event: Event) -> Json:
        """Returns the message with the user's words, or with the command."""
        match event:
            case Said(user, reply):
                self._user_says(user)
                self._add(_message("assistant", reply))
                return self.messages[-2]
            case Ran(command, remark, request):
                if request:
                    self._user_says(request)
                self._step("", command)
                call = self.messages[-2]
                if remark:
                    self._add(_message("assistant", remark))
                return call

    def show_examples(self) -> None:
        self._step("", "cat conf/shop.py")
        for request, command in _EXAMPLES:
            self._user_says(_ORDER.format(request))
            self._step("", command)

    def pause(self) -> None:
        if self.messages[-1]["role"] != "assistant":
            self._add(_message("assistant", _PAUSE))

    def _user_says(self, text: str) -> None:
        self.pause()
        self._add(_message("user", text))

    def _step(self, prose: str, command: str) -> None:
        if self.messages[-1]["role"] == "assistant":
            self._user_says(_CARRY_ON)
        self._add(*self._protocol.step(len(self.messages), prose, command, self._workspace.run(command)))

    def _add(self, *messages: Json) -> None:
        self.messages += messages
        self._size += sum(read_message(message, "").size for message in messages)


def _message(role: str, content: str) -> Json:
    return {"role": role, "content": content}
