"""The opt-in summary by a model. Whatever goes wrong, the digest stands alone."""

import asyncio
import logging
from dataclasses import dataclass

from hstar.compaction.plan import Plan
from hstar.conversation.decide import Assessment
from hstar.conversation.summary import summary_prompt, usable_summary
from hstar.dialects.base import Dialect, Request
from hstar.dialects.registry import CHAT
from hstar.dialects.shapes import without
from hstar.errors import UpstreamError
from hstar.learning.targets import ContextWindow
from hstar.settings import Tuning
from hstar.telemetry.metrics import Metrics
from hstar.upstream.dispatch import ask
from hstar.upstream.routing import Route, Upstreams

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summariser:
    upstreams: Upstreams
    metrics: Metrics

    async def summarise(
        self, tuning: Tuning, route: Route, dialect: Dialect, request: Request, before: Assessment, plan: Plan
    ) -> str:
        """A summary of what the plan drops, or nothing."""
        like, window = without(request.body, *dialect.format_keys), before.context.window
        prompt, tokens = before.prompt, tuning.summary_tokens
        try:
            async with asyncio.timeout(tuning.summary_timeout):
                if tuning.summary_model not in (None, route.model):
                    route = await self.upstreams.route(tuning.summary_model or "", route.headers, first=route)
                    dialect, like, window = CHAT, {}, ContextWindow.within(route.window).window
                text = summary_prompt(prompt.transcript.items, prompt.plan, plan, tokens, window)
                question = dialect.with_output_cap(dialect.question(like, text), tokens)
                response = await ask(route, dialect, question)
        except TimeoutError:
            return self._do_without("it took too long")
        except UpstreamError as error:
            return self._do_without(f"the upstream failed with status {error.status}")
        return usable_summary(response.reply, tokens) or self._do_without("it was empty or too long")

    def _do_without(self, trouble: str) -> str:
        self.metrics.failure("summary")
        log.warning("Compacting without a summary: %s", trouble)
        return ""
