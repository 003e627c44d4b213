"""What hstar would have saved and lost on recorded conversations, as a table."""

from dataclasses import dataclass, field

from rich.table import Table
from rich.text import Text

from hstar.conversation.assess import Conditions
from hstar.evaluation.offline.arms import Hstar, Whole
from hstar.evaluation.offline.drafts import DraftTally
from hstar.evaluation.offline.replay import Replayed, Tally, replay
from hstar.evaluation.showing import new_table
from hstar.learning.curves import Speeds
from hstar.learning.workload import WorkloadStats
from hstar.recordings.recording import Recording
from hstar.telemetry import display

NAME_CHARS = 20


@dataclass
class Savings:
    conditions: Conditions
    typical: WorkloadStats
    speeds: Speeds
    drafts: DraftTally | None = None
    rows: list[tuple[str, Tally, Tally]] = field(default_factory=list)
    """Each conversation's name, and its tallies without hstar and with it."""
    unrecorded: int = 0
    """Conversations that do not record who typed."""

    async def add(self, recording: Recording) -> tuple[Hstar, Replayed]:
        """Returns hstar's side, as the replay left it."""
        hstar = Hstar.starting(self.conditions, self.typical, recording.tools)
        whole, compacted = [
            await replay(
                recording, arm, self.speeds, self.typical.token_scale, self.conditions.reasoning_shown
            )
            for arm in (Whole(), hstar)
        ]
        self.rows.append((recording.name, whole.tally, compacted.tally))
        self.unrecorded += recording.typed is None
        if self.drafts:
            self.drafts.add(recording)
        return hstar, compacted

    def table(self) -> Table:
        table = new_table("", "Turns", "Without", "With", "Saved", "Instructions kept", "Rereads")
        _, wholes, compacteds = zip(*self.rows, strict=True)
        total = [("All", sum(wholes, Tally()), sum(compacteds, Tally()))] if len(self.rows) > 1 else []
        for name, whole, compacted in self.rows + total:
            table.add_row(
                Text(display.printable(name if len(name) <= NAME_CHARS else f"…{name[1 - NAME_CHARS :]}")),
                display.count(whole.turns),
                *map(display.duration, (whole.seconds, compacted.seconds, whole.seconds - compacted.seconds)),
                display.UNKNOWN if (share := compacted.instructions_share) is None else f"{share:.1%}",
                display.count(compacted.rereads),
            )
        return table
