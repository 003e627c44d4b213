"""Showing a conversation to the proxy's compactor turn by turn, with no server to count or time it."""

from dataclasses import dataclass, replace

from hstar.compactor.compactor import Change, Compactor
from hstar.conversation.assess import Conditions
from hstar.conversation.cell import StateCell
from hstar.conversation.decide import Assessment, Rules
from hstar.conversation.prompt import Prompt
from hstar.conversation.state import ConversationState
from hstar.dialects.base import Dialect, Request
from hstar.dialects.transcript import Transcript, read_transcript
from hstar.evaluation.offline.meter import Work
from hstar.learning.samples import Measurement
from hstar.learning.workload import WorkloadStats


@dataclass
class Follower:
    dialect: Dialect
    compactor: Compactor
    typical: WorkloadStats
    transcript: Transcript
    _prompt: Prompt | None = None

    @classmethod
    def starting(cls, dialect: Dialect, conditions: Conditions, typical: WorkloadStats) -> "Follower":
        cell = StateCell(ConversationState.starting_from(typical))
        return cls(dialect, Compactor(cell, conditions, Rules.of(conditions.tuning)), typical, Transcript())

    async def see(self, request: Request) -> tuple[Assessment, Change | None]:
        """The request must extend the one before."""
        compactor, known = self.compactor, self.transcript
        first_sight, cell = compactor.rules.first_sight, compactor.cell
        self.transcript = read_transcript(self.dialect, request, first_sight, known, len(known.messages))
        assessment, change = await compactor.advance(self.transcript)
        if change and change.is_compaction:
            # The estimate stands in for the server's count of the compacted prompt.
            making, speeds = self.typical.making_seconds, compactor.conditions.speeds
            cell.state = cell.state.rebuilt(assessment.prompt, assessment.tokens, None, making, speeds)
        self._prompt = assessment.prompt
        return assessment, change

    def served(self, work: Work) -> None:
        """Let the conversation's state learn from the last request, as it would from a server's reply."""
        cell, speeds = self.compactor.cell, self.compactor.conditions.speeds
        if speeds and self._prompt:
            tokens = cell.state.calibration.tokens(self._prompt.size)
            seen = Measurement(
                at=0,
                prompt_tokens=tokens,
                output_tokens=work.generated,
                cached_tokens=max(0, tokens - work.prefilled),
                total_wait=speeds.seconds(*work),
            )
            cell.state = cell.state.took_turn(self._prompt, seen)

    def fork(self, conditions: Conditions) -> "Follower":
        """One that goes on from here by itself."""
        cell = StateCell(replace(self.compactor.cell.state, held_targets=None))
        return replace(self, compactor=replace(self.compactor, cell=cell, conditions=conditions))
