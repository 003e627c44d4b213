"""A made-up coding agent at work on a made-up project. The same seed gives the same conversation.

It reads files, searches, runs tests that sometimes fail, and makes edits that quote lines it has
read: mostly recent ones, sometimes old ones. So a compaction can lose what a later turn uses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import orjson

from hstar.jsonio import Json
from hstar.messages.items import estimate_tokens
from hstar.recordings.recording import Recording

TURN_TOKENS = 800
"""How much a turn adds to the history, on average, unless a smaller model calls for less."""

_TOKENS_PER_FUNCTION = 70
_TOKENS_PER_SENTENCE = 20
_READ_SIZE = (0.6, 3.2)
_PROSE_SIZE = (0.05, 0.3)
"""Ranges, in units of the average turn."""
_RECENT_FILES = 3
_OLD_FILE_CHANCE = 0.15
_FAILURE_CHANCE = 0.5
_FOLLOW_UP_EVERY = 40

_NOUNS = (
    *("account", "batch", "carrier", "coupon", "customer", "depot", "discount", "invoice", "label"),
    *("ledger", "manifest", "parcel", "payment", "quote", "receipt", "refund", "route", "tariff"),
)
_VERBS = ("apply", "build", "check", "convert", "find", "load", "merge", "parse", "price", "settle", "split")
_ERRORS = ("KeyError", "ValueError", "TypeError", "AssertionError")
_STATEMENTS = (
    "{a}_total = sum(line.{b}_amount for line in {c}.lines)",
    "{a}_rows = {verb}_{b}({c}, limit={number})",
    "{a}.{b}_cents = round({c}.net * {number} / 100)",
    "log.debug('{verb} {a} %s for {b} %s', {a}.id, {c}.id)",
    "{a}_by_{b} = index_by({c}.{a}s, key='{b}_id')",
)
_SENTENCES = (
    "The {a} is rounded before the {b} is applied, which would explain a difference of one cent.",
    "I should check how each {a} reaches the {b} before changing anything about the {c}.",
    "That rules out the {a}, so the next place to look is where we {verb} the {b}.",
    "If the {a} has no {b}, this falls back to the {c}, and the tests do not cover that case.",
    "A small change is safest here, because the {a} and the {c} both depend on this order.",
)
_SYSTEM = (
    "You are a coding agent working in a Python repository. Read code before you change it, "
    "keep each edit small, and run the tests after editing."
)
_TASK = (
    "In the {a} service, totals are sometimes a cent off when a {b} is combined with a {c}. "
    "Find every place that rounds too early, fix it, and get the tests to pass."
)
_FOLLOW_UP = "Good. Now do the same where we {verb} the {a}, and leave the {b} format as it is."
_PARAMETERS = {"read_file": ["path"], "edit_file": ["path", "old_text", "new_text"], "bash": ["command"]}


@dataclass(frozen=True)
class SourceFile:
    path: str
    functions: dict[str, list[str]]
    """Each function's statements, by its name."""

    def text(self) -> str:
        return "\n\n".join(
            "\n    ".join([f"def {name}(order):", *body]) for name, body in self.functions.items()
        )


_Action = tuple[str, list[str], str]
"""A tool's name, its arguments in order, and its result."""


def synthetic(tokens: int, seed: int = 0, turn_tokens: int = TURN_TOKENS) -> Recording:
    """A conversation whose history grows to about `tokens`."""
    agent = _Agent(Random(seed), turn_tokens)
    messages: list[Json] = [
        {"role": "system", "content": _SYSTEM},
        {"role": "user", "content": agent.fill(_TASK)},
    ]
    size = turn = 0
    while size < tokens:
        turn += 1
        added = agent.report() if turn % _FOLLOW_UP_EVERY == 0 else agent.act(f"call{turn:05}")
        size += sum(estimate_tokens(message["content"]) for message in added)
        size += estimate_tokens(orjson.dumps(added[0].get("tool_calls")).decode())
        messages += added
    messages.append({"role": "assistant", "content": agent.prose()})
    return Recording(f"synthetic (seed {seed})", messages, [_tool(name) for name in _PARAMETERS])


def _tool(name: str) -> Json:
    properties = {parameter: {"type": "string"} for parameter in _PARAMETERS[name]}
    schema = {"type": "object", "properties": properties, "required": _PARAMETERS[name]}
    description = name.replace("_", " ").capitalize()
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


class Author:
    """Makes up prose and source files, of a size to suit the average turn."""

    def __init__(self, random: Random, turn_tokens: int) -> None:
        self._random = random
        self._turn_tokens = turn_tokens

    def prose(self) -> str:
        count = self._count(_PROSE_SIZE, _TOKENS_PER_SENTENCE)
        return " ".join(map(self.fill, self._random.choices(_SENTENCES, k=count)))

    def fill(self, template: str) -> str:
        a, b, c = self._random.sample(_NOUNS, 3)
        verb, number = self._random.choice(_VERBS), self._random.randrange(2, 500)
        return template.format(a=a, b=b, c=c, verb=verb, number=number)

    def source_file(self) -> SourceFile:
        names = [self.fill("{verb}_{a}_{b}") for _ in range(self._count(_READ_SIZE, _TOKENS_PER_FUNCTION))]
        functions = {name: list(map(self.fill, self._random.sample(_STATEMENTS, 3))) for name in names}
        return SourceFile(self.fill("shop/{a}/{b}_{c}.py"), functions)

    def _count(self, size: tuple[float, float], tokens_each: int) -> int:
        return max(1, round(self._random.uniform(*size) * self._turn_tokens / tokens_each))


class _Agent(Author):
    def __init__(self, random: Random, turn_tokens: int) -> None:
        super().__init__(random, turn_tokens)
        self._read: list[SourceFile] = []

    def act(self, call_id: str) -> list[Json]:
        habits: dict[Callable[[], _Action], int] = {
            self._read_new: 7,
            self._read_again: 1,
            self._edit: 5,
            self._search: 3,
            self._test: 4,
        }
        habit = self._random.choices(list(habits), list(habits.values()))[0]
        name, values, result = habit() if self._read else self._read_new()
        arguments = orjson.dumps(dict(zip(_PARAMETERS[name], values, strict=True))).decode()
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        return [
            {"role": "assistant", "content": self.prose(), "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]

    def report(self) -> list[Json]:
        return [
            {"role": "assistant", "content": self.prose()},
            {"role": "user", "content": self.fill(_FOLLOW_UP)},
        ]

    def _read_new(self) -> _Action:
        file = self.source_file()
        self._read.append(file)
        return "read_file", [file.path], file.text()

    def _read_again(self) -> _Action:
        file, _ = self._recall()
        self._read.append(file)
        return "read_file", [file.path], file.text()

    def _edit(self) -> _Action:
        file, function = self._recall()
        body = file.functions[function]
        old_text = "\n    ".join(body[1:])
        body[-1] = self.fill(self._random.choice(_STATEMENTS))
        return "edit_file", [file.path, old_text, "\n    ".join(body[1:])], f"Edited {file.path}."

    def _search(self) -> _Action:
        _, function = self._recall()
        hit = f"shop/{{a}}/{{b}}_{{c}}.py:{{number}}:    {{c}} = {function}({{a}})"
        hits = [self.fill(hit) for _ in range(self._count(_PROSE_SIZE, _TOKENS_PER_SENTENCE))]
        return "bash", [f"grep -rn {function} shop/"], "\n".join(hits)

    def _test(self) -> _Action:
        file, function = self._recall()
        lines = [f"tests/test_shop.py::test_{name} PASSED" for name in file.functions if name != function]
        if self._random.random() < _FAILURE_CHANCE:
            lines += [
                "Traceback (most recent call last):",
                self.fill(f'  File "{file.path}", line {{number}}, in {function}'),
                f"    {file.functions[function][0]}",
                self.fill(f"{self._random.choice(_ERRORS)}: no {{a}} for {{b}} {{number}}"),
                f"FAILED tests/test_shop.py::test_{function}",
            ]
        return "bash", [f"pytest -v --cov={file.path}"], "\n".join([*lines, "Done."])

    def _recall(self) -> tuple[SourceFile, str]:
        """A file that was read, and one of its functions."""
        old = self._random.random() < _OLD_FILE_CHANCE
        file = self._random.choice(self._read if old else self._read[-_RECENT_FILES:])
        return file, self._random.choice(list(file.functions))
