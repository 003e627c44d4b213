"""Taking each arm through each task: the script with no model, and then the checks with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hstar.conversation.assess import Conditions
from hstar.evaluation.client import ChatClient, RequestFailed
from hstar.evaluation.offline import arms
from hstar.evaluation.offline.meter import Meter
from hstar.evaluation.showing import Bar
from hstar.evaluation.success.checks import Demand
from hstar.evaluation.success.journal import CheckResult, EvalJournal
from hstar.evaluation.success.model import Examinee, item_of, items_of
from hstar.evaluation.success.protocols import PROTOCOLS, Protocol
from hstar.evaluation.success.script import Task, make_task
from hstar.jsonio import Json
from hstar.learning.workload import WorkloadStats
from hstar.messages.actions import after_thinking
from hstar.messages.items import Item, Role
from hstar.recordings.recording import turn_starts
from hstar.settings import Tuning

TURNS_PER_CHECK = 3
"""Enough to be wrong about a file, read it again and then act."""
PREFILL_STAGES = 8
STAGE_REPLY_TOKENS = 8
LEAST_CREDIBLE_SCALE = 0.6
"""Below this, the server has counted less than it was sent."""


@dataclass(frozen=True)
class Evaluation:
    client: ChatClient
    journal: EvalJournal
    path: Path
    tuning: Tuning
    bar: Bar

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.journal.setup.protocol]

    async def run(self, tasks: int) -> None:
        """Raises RequestFailed."""
        setup = self.journal.setup
        for number in range(tasks):
            task = make_task(
                f"{setup.seed}/{number}", setup.tokens, setup.checks, self.protocol, setup.questions
            )
            if number == 0:
                done = sum(len(each.outcomes) for each in self.journal.attempts if each.task < tasks)
                self.bar.expect(tasks * len(arms.ARMS) * len(task.checks) - done)
            # The order turns, so that a machine that heats up or gets busy favours no arm.
            for name in (arms.ARMS * 2)[number % len(arms.ARMS) :][: len(arms.ARMS)]:
                if len(self.journal.attempt(number, name).outcomes) < len(task.checks):
                    self.bar.announce(f"Task {number + 1} of {tasks}: {name}")
                    await self._attempt(task, self._model(number, name))

    async def _attempt(self, task: Task, model: Examinee) -> None:
        attempt = model.attempt
        if self.journal.scale is None:
            await self._prefill(model, task.messages)
            self.journal.scale = self._scale(model)
        meter, attempt.script = self._meter(), []
        arm = self._arm(model, meter)
        for end in turn_starts(task.messages):
            sent = await arm.fit(task.messages[:end])
            attempt.script.append(meter.serve(items_of(sent), items_of([task.messages[end]])))
            arm.served(attempt.script[-1])
        if attempt.arm != arms.WHOLE or not model.cache.held:
            await self._prefill(model, [*sent, task.messages[-1]])
        for kind, demand in task.checks[len(attempt.outcomes) :]:
            attempt.outcomes.append(await self._check(task, kind, demand, model, arm.fork(), replace(meter)))
            self.journal.save(self.path)
            self.bar.step()

    async def _prefill(self, model: Examinee, messages: list[Json]) -> None:
        """In stages, which shows the server's speed at each depth for hardly any more work."""
        ends = turn_starts(messages)
        for end in reversed(ends[:: -max(1, len(ends) // PREFILL_STAGES)]):
            await model.ask(messages[:end], STAGE_REPLY_TOKENS, may_act=False)

    async def _check(
        self, task: Task, kind: str, demand: Demand, model: Examinee, arm: arms.Arm, meter: Meter
    ) -> CheckResult:
        workspace = task.workspace.fork()
        history = [*task.messages, {"role": "user", "content": demand.request}]
        outcome = CheckResult(kind=kind, passed=False, rereads=0, replies=[], work=[])
        for _ in range(TURNS_PER_CHECK):
            sent = await arm.fit(history)
            reply = await model.ask(sent, self.journal.setup.reply_tokens)
            work = meter.serve(items_of(sent), [item_of(reply)])
            outcome.work.append(work._replace(generated=model.attempt.served[-1].generated))
            arm.served(outcome.work[-1])
            prose, command = self.protocol.read(reply)
            outcome.replies.append(prose if command is None else f"{prose}\n$ {command}".lstrip())
            if command is not None:
                history = history + self.protocol.step(len(history), prose, command, workspace.run(command))
            verdict = demand.judge(workspace, prose)
            if verdict is not None or command is None:
                outcome.passed = bool(verdict)
                break
        outcome.rereads = len(workspace.given("cat") + workspace.given("status"))
        return outcome

    def _arm(self, model: Examinee, meter: Meter) -> arms.Arm:
        journal, setup = self.journal, self.journal.setup
        window = round((setup.window - setup.reply_tokens) / meter.scale) - meter.fixed
        full_share = min(1, (setup.window * arms.FULL_SHARE / meter.scale - meter.fixed) / window)
        match model.attempt.arm:
            case arms.HSTAR:
                journal.first_samples = journal.first_samples or len(journal.samples)
                speeds = journal.speeds(journal.first_samples)
                learned = speeds if speeds and speeds.progress >= 1 else None
                conditions = Conditions(self.tuning, setup.window, learned, setup.reply_tokens)
                typical = WorkloadStats(token_scale=meter.scale)
                return arms.Hstar.starting(conditions, typical, self.protocol.tools)
            case arms.DROP:
                return arms.DropOldest(window, full_share)
            case arms.SUMMARY:
                saved = iter(list(model.attempt.summaries))
                return arms.Summarise(window, full_share, write=partial(self._summary, model, meter, saved))
        return arms.Whole()

    async def _summary(
        self, model: Examinee, meter: Meter, saved: Iterator[str], messages: list[Json]
    ) -> str:
        if (summary := next(saved, None)) is None:
            setup = self.journal.setup
            # A model that reasons needs as much room for that as in any other reply.
            most = round(setup.window * arms.SUMMARY_SHARE) + setup.reply_tokens
            written = (await model.ask(messages, most, may_act=False)).text
            if not (summary := written[after_thinking(written) :].strip()):
                raise RequestFailed("the model wrote an empty summary. If it reasons, raise --reply-tokens.")
            model.attempt.summaries.append(summary)
        model.attempt.script.append(meter.serve(items_of(messages), [Item(Role.ASSISTANT, summary)]))
        return summary

    def _scale(self, model: Examinee) -> float:
        """From the longest prompt so far, which also shows whether the server cuts it without saying so."""
        scale = model.attempt.served[-1].depth / self._meter().serve(model.cache.held[:-1], ()).depth
        if scale < LEAST_CREDIBLE_SCALE:
            raise RequestFailed("the server cut the task short. Raise its window, or lower --window.")
        return scale

    def _meter(self) -> Meter:
        return Meter.beside(self.protocol.tools, self.journal.scale or 1.0)

    def _model(self, task: int, arm: str) -> Examinee:
        journal, setup = self.journal, self.journal.setup
        tools = {"tools": self.protocol.tools} if self.protocol.tools else {}
        fixed = {"model": setup.model, "temperature": 0} | tools | setup.extra_body
        save = partial(journal.save, self.path)
        return Examinee(self.client, fixed, journal, journal.attempt(task, arm), self._meter(), save)
