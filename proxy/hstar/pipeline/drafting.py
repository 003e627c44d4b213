"""Adding to a turn's ledger row what drafting from the prompt would have gained, once the turn is over."""

from hstar.dialects.base import Dialect
from hstar.dialects.shapes import BadShape
from hstar.drafting.lookup import as_written, drafts_for
from hstar.learning.curves import Speeds
from hstar.learning.samples import NO_DRAFTS
from hstar.pipeline.turn import Rewrite
from hstar.store.rows import LedgerRow
from hstar.upstream.dispatch import UpstreamResponse


def add_estimate(
    row: LedgerRow, dialect: Dialect, rewrite: Rewrite, response: UpstreamResponse, speeds: Speeds | None
) -> None:
    """Runs in a thread."""
    drafter, usage = response.route.backend.drafter, response.reply.usage
    if not (drafter and usage.prompt_tokens and usage.output_tokens):
        return
    drafts = NO_DRAFTS
    if usage.output_tokens > drafter.match:
        try:
            messages = dialect.as_history(response.whole)
            reply = [item for message in messages for item in dialect.items_of(message, "")]
        except BadShape:
            return
        prompt, json_calls = (item for _, item in rewrite.sent.kept()), response.route.info.json_calls
        read, wrote = as_written(prompt, json_calls), as_written(reply, json_calls)
        drafts = drafts_for(drafter, read, wrote, usage.output_tokens)
    if speeds and speeds.decode:
        row.drafted_seconds = speeds.writing_seconds(usage.prompt_tokens, usage.output_tokens - 1, drafts)
    row.draftable_tokens, row.drafter = drafts.accepted, drafter.name
