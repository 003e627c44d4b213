"""Put the same requests to a model with full and with lean tools.

One arm follows the other, so that the server reads each preamble once. In the lean arm every tool is lean,
as on a first run: the hardest case.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text

from hstar.dialects.preamble import Preamble
from hstar.dialects.registry import CHAT
from hstar.evaluation.client import ChatClient, UnparsedReply
from hstar.evaluation.showing import Bar, new_table
from hstar.evaluation.statistics import Paired
from hstar.evaluation.tool_choice.cases import Case, Verdict
from hstar.jsonio import Json
from hstar.messages.items import Role
from hstar.preamble.lean import Lean
from hstar.telemetry import display

FULL, LEAN = "Full", "Lean"
HARMLESS_LOSS = 0.05
"""No harm is shown only if the interval rules out a greater loss."""
LEAST_TELLING_SHARE = 0.25
"""A model that passes fewer cases in both arms cannot show a difference."""


class Choice(NamedTuple):
    verdict: Verdict
    call: str
    prompt_tokens: int | None


@dataclass
class Trial:
    preamble: Preamble
    lean: Lean
    cases: Sequence[Case]
    choices: dict[str, list[Choice]] = field(default_factory=lambda: {FULL: [], LEAN: []})

    async def run(self, client: ChatClient, fixed: Json, bar: Bar) -> None:
        """`fixed` is what every request carries. Raises RequestFailed."""
        bar.expect(2 * len(self.cases))
        for arm, preamble in ((FULL, self.preamble), (LEAN, self.lean.applied_to(self.preamble))):
            bar.announce(f"{arm} tools")
            for case in self.cases:
                body = CHAT.with_prompt(fixed, preamble, [CHAT.message(Role.USER, case.request)])
                self.choices[arm].append(await _choice(client, body, case))
                bar.step()

    @property
    def finished(self) -> dict[str, list[Choice]]:
        """The cases that both arms have had, which are fewer than all if the trial was cut short."""
        return {arm: made[: len(self.choices[LEAN])] for arm, made in self.choices.items()}

    @property
    def paired(self) -> Paired:
        return Paired.of(
            *([each.verdict is Verdict.PASSED for each in self.finished[arm]] for arm in (LEAN, FULL))
        )

    def as_json(self) -> Json:
        pair, full, lean = self.paired, self.finished[FULL], self.finished[LEAN]
        figures = asdict(pair) | {"difference": pair.difference, "interval": pair.interval, "p": pair.p_value}
        cases = [
            {"request": case.request, "full": one._asdict(), "lean": other._asdict()}
            for case, one, other in zip(self.cases, full, lean, strict=False)
        ]
        return {"lean_against_full": figures, "cases": cases}

    def as_text(self) -> Iterator[RenderableType]:
        table, pair = new_table("", "Prompt", *(verdict.capitalize() for verdict in Verdict)), self.paired
        for arm, made in self.finished.items():
            counts = Counter(each.verdict for each in made)
            table.add_row(arm, display.count(made[0].prompt_tokens), *(str(counts[each]) for each in Verdict))
        low, high = (round(100 * bound) for bound in pair.interval)
        yield table
        yield Text(
            f"\nOf {pair.cases} cases, lean tools won {pair.first_only} and lost {pair.second_only}. The "
            f"difference is {round(100 * pair.difference):+} points (95% interval {low:+} to {high:+}).\n"
            + _finding(pair)
        )


async def _choice(client: ChatClient, body: Json, case: Case) -> Choice:
    try:
        reply, _ = await client.ask(body)
    except UnparsedReply:
        return Choice(Verdict.INVALID, "", None)
    call = "".join(f"{each.name} {each.arguments}" for each in reply.calls[:1])
    return Choice(case.judge(reply), call, reply.usage.prompt_tokens)


def _finding(pair: Paired) -> str:
    low, high = pair.interval
    if pair.both + max(pair.first_only, pair.second_only) < LEAST_TELLING_SHARE * pair.cases:
        advice = """Try --extra-body '{"tool_choice": "required"}', or raise --reply-tokens."""
        return f"The model fails in both arms, so this shows nothing. {advice}"
    if high < 0:
        return "Lean tools harm this model's choices."
    if low >= -HARMLESS_LOSS:
        return (
            f"A loss of over {100 * HARMLESS_LOSS:.0f} points is ruled out, so --lean-tools suits this model."
        )
    return "Harm is neither shown nor ruled out."
