"""What went wrong in a session, judged from what the model received and from the ledger."""

from collections.abc import Iterator
from itertools import pairwise

from hstar.store.rows import LedgerRow
from scripts.clients.model import Body, prompt_of, tokens_of
from scripts.clients.project import RULE, RULE_AT, TASK
from scripts.clients.recipe import WINDOW
from scripts.clients.session import TURNS, Session

LEAST_COMPACTIONS = 2
LEAST_TURNS_APART = 4
LEAST_HISTORY = 1.8
"""In windows. The files come to about two."""
LEAST_OUTPUT_CAP = 4096
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def faults_of(session: Session) -> Iterator[str]:
    turns, rows = session.turns, session.turn_rows
    if any(status != 0 for status in session.exit_statuses):
        yield f"the client's exit statuses were {session.exit_statuses}"
    if any(row.status != 200 or row.action == "failed" for row in session.rows):
        yield "a request was refused, or a compaction failed"
    if any(row.client_compacted for row in session.rows):
        yield "hstar noticed the client compacting by itself"
    if not len(turns) == len(rows) == TURNS:
        yield f"the model saw {len(turns)} turns and the ledger has {len(rows)}, not {TURNS}"
        return

    compactions = [number for number, row in enumerate(rows) if row.action == "compact"]
    if sum(number > RULE_AT for number in compactions) < LEAST_COMPACTIONS:
        yield f"too few compactions came after the rule: they were at turns {compactions}"
    for previous, number in pairwise(compactions):
        if number - previous < LEAST_TURNS_APART:
            yield f"turn {number}: compacted again so soon after turn {previous}"
    if (rows[-1].original_tokens or 0) < LEAST_HISTORY * WINDOW:
        yield "the client's last history was less than the files that it had read"

    for number in range(1, TURNS):
        needed = (TASK, *session.client.standing, *([RULE] if number > RULE_AT else []))
        faults = _faults_of_turn(needed, turns[number - 1], turns[number], rows[number - 1], rows[number])
        yield from (f"turn {number}: {fault}" for fault in faults)


def _faults_of_turn(
    needed: tuple[str, ...], earlier: Body, body: Body, earlier_row: LedgerRow, row: LedgerRow
) -> Iterator[str]:
    prompt = prompt_of(body)
    yield from (f"{text!r} is gone" for text in needed if text not in prompt)
    if any(body.get(name) and body[name] < LEAST_OUTPUT_CAP for name in _CAPS):
        yield "the client lowered its output cap"
    if tokens_of(body) > WINDOW:
        yield "the prompt does not fit the window"
    if (row.turn or 0) < (earlier_row.turn or 0) - 1:  # aider takes back replies that it made up
        yield "the client shortened its own history"
    if row.action != "compact" and row.prefix_changed is False and not prompt.startswith(prompt_of(earlier)):
        yield "the cached prefix was lost, though the client kept its own"
