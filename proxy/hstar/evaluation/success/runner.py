"""Taking each arm through each task: the script with no model, and then the checks with it."""

from dataclasses import replace

from hstar.evaluation.offline import arms
from hstar.evaluation.offline.meter import Meter
from hstar.evaluation.success.examiner import Examiner
from hstar.evaluation.success.journal import CONTROL, CheckResult
from hstar.evaluation.success.model import Examinee, item_of, items_of
from hstar.evaluation.success.protocols import PROTOCOLS, Protocol
from hstar.evaluation.success.script import Task, Trial, make_task
from hstar.evaluation.success.workspace import Sandbox
from hstar.jsonio import Json
from hstar.recordings.recording import turn_starts

TURNS_PER_CHECK = 3
"""Enough to be wrong about a file, read it again and then act."""


class Evaluation(Examiner):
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
            for name in self.to_do(number, turn=number):
                self.bar.announce(f"Task {number + 1} of {tasks}: {name}")
                model = self.model(number, name, self.protocol.tools)
                await (self._controls if name == CONTROL else self._attempt)(task, model)
                self.finish(model.attempt)

    async def _controls(self, task: Task, model: Examinee) -> None:
        for trial in self.remaining(task.trials, model.attempt):
            outcome = await self._check(
                trial, trial.control, task.workspace.fork(), model, arms.Whole(), self.meter(model.tools)
            )
            self.record(model.attempt, outcome)

    async def _attempt(self, task: Task, model: Examinee) -> None:
        attempt = model.attempt
        await self.calibrate(model, task.messages)
        meter, attempt.script = self.meter(model.tools), []
        arm = self.arm(attempt.arm, model, meter)
        for end in turn_starts(task.messages):
            sent = await arm.fit(task.messages[:end])
            attempt.script.append(meter.serve(items_of(sent), items_of([task.messages[end]])))
            arm.served(attempt.script[-1])
        if attempt.arm != arms.WHOLE or not model.cache.held:
            await self.prefill(model, [*sent, task.messages[-1]])
        for trial in self.remaining(task.trials, attempt):
            outcome = await self._check(
                trial, task.messages, task.workspace.fork(), model, arm.fork(), replace(meter)
            )
            self.record(attempt, outcome)

    async def _check(
        self, trial: Trial, run: list[Json], workspace: Sandbox, model: Examinee, arm: arms.Arm, meter: Meter
    ) -> CheckResult:
        history = [*run, {"role": "user", "content": trial.demand.request}]
        outcome = CheckResult(kind=trial.kind, passed=False, rereads=0, replies=[], work=[])
        for turn in range(TURNS_PER_CHECK):
            sent = await arm.fit(history)
            if not turn and model.attempt.arm != CONTROL:
                outcome.displaced = trial.planted not in sent
            reply = await model.ask(sent, self.journal.setup.reply_tokens)
            work = meter.serve(items_of(sent), [item_of(reply)])
            outcome.work.append(work._replace(generated=model.attempt.served[-1].generated))
            arm.served(outcome.work[-1])
            prose, command = self.protocol.read(reply)
            outcome.replies.append(prose if command is None else f"{prose}\n$ {command}".lstrip())
            if command is not None:
                history = history + self.protocol.step(len(history), prose, command, workspace.run(command))
            verdict = trial.demand.judge(workspace, prose)
            if verdict is not None or command is None:
                outcome.passed = bool(verdict)
                break
        outcome.rereads = len(workspace.given("cat") + workspace.given("status"))
        return outcome
