"""How long a store keeps things."""

from dataclasses import dataclass

SECONDS_PER_DAY = 86_400
RENEWALS_PER_LIFETIME = 100
PROBATION_SECONDS = SECONDS_PER_DAY
"""A clock that has leapt is believed once hstar has lived by it for this long."""
LEAP_SECONDS = 7 * SECONDS_PER_DAY
"""A shorter silence is an ordinary one, and a clock that is out by less costs little."""


def believed_time(now: float, last_settled_turn: float | None) -> float:
    """The time to expire by. A long pause and a wrong clock look alike, and deleting cannot be undone."""
    return last_settled_turn if last_settled_turn and now - last_settled_turn > LEAP_SECONDS else now


@dataclass(frozen=True, slots=True)
class Retention:
    plan_days: float
    ledger_days: float

    @property
    def plan_seconds(self) -> float:
        return self.plan_days * SECONDS_PER_DAY

    @property
    def ledger_seconds(self) -> float:
        return self.ledger_days * SECONDS_PER_DAY

    @property
    def renewal_seconds(self) -> float:
        """A plan's last use is written down only this often, so that most lookups write nothing."""
        return self.plan_seconds / RENEWALS_PER_LIFETIME
