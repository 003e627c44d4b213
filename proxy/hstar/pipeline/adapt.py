"""Adapt: find out which forms of request a route's server lacks, and keep that in its profile.

A server that drops something says nothing, so it is asked before the first request in that form.
What it refuses shows by itself.
"""

from collections.abc import Iterable
from dataclasses import replace

from cachetools import LRUCache, TTLCache

from hstar.adaptations import Support
from hstar.background.learner import Learner
from hstar.dialects.base import Dialect, Request
from hstar.dialects.fit.forms import Form, droppable_forms, suspects
from hstar.learning.evidence import Observation
from hstar.settings import Tuning
from hstar.upstream.asking import by_counting, by_rendering
from hstar.upstream.routing import Route

ASK_AGAIN_SECONDS = 60
"""A server may be restarted with another template, and its profile stays the same."""
MOST_NOTES = 1024


class Adapter:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._asked: TTLCache[tuple[object, ...], bool] = TTLCache(MOST_NOTES, ASK_AGAIN_SECONDS)
        self.estimated_for: LRUCache[str, bool] = LRUCache(MOST_NOTES)
        """Conversations whose tokens hstar has counted since their last turn. A count has no ledger row."""

    async def informed(
        self, route: Route, dialect: Dialect, request: Request, tuning: Tuning, ask: bool = True
    ) -> Route:
        """The route, with all that its server lacks and the settings let hstar make up for."""
        if tuning.adapt == "always":
            return replace(route, lacking=_allowed(Form, tuning))
        forms = droppable_forms(request) if ask and route.backend.self_hosted else ()
        if forms and route.info.known and not route.info.remote:
            for form in sorted(_allowed(forms, tuning)):
                await self._ask(route, dialect, request, form)
        lacking = [form for form, known in self._known(route, dialect).items() if known is not Support.WHOLE]
        return replace(route, lacking=_allowed(lacking, tuning)) if lacking else route

    def after_refusal(self, route: Route, request: Request, tuning: Tuning, complaint: bytes) -> list[Route]:
        """The routes worth trying, each of which takes the server to lack something more.

        Only the last guess is proven by a success. An earlier one that was right is proven by a later turn.
        """
        untried = (_allowed(forms, tuning) - route.lacking for forms in suspects(request, complaint))
        return [replace(route, lacking=route.lacking | forms, suspected=forms) for forms in untried if forms]

    def note(self, route: Route, dialect: Dialect, forms: Iterable[Form], support: Support) -> None:
        known = self._known(route, dialect)
        if news := {form.key(dialect.name): support for form in forms if known.get(form) is not support}:
            self._learner.observe(route.identity, Observation([], support=news))

    def _known(self, route: Route, dialect: Dialect) -> dict[Form, Support]:
        stored = self._learner.profile(route.identity).evidence.support
        return (
            {form: stored[key] for form in Form if (key := form.key(dialect.name)) in stored}
            if stored
            else {}
        )

    async def _ask(self, route: Route, dialect: Dialect, request: Request, form: Form) -> None:
        question = (route.identity, route.server.link.breaks, dialect.name, form)
        known = self._known(route, dialect).get(form)
        if known is Support.REFUSED or (known and question in self._asked):
            return
        support = await by_rendering(route, request, form)
        # Counting runs the model, which may push a conversation out of the cache.
        if not (support or known or question in self._asked):
            support = await by_counting(route, dialect, request, form)
        self._asked[question] = True
        if support:
            self.note(route, dialect, [form], support)


def _allowed(forms: Iterable[Form], tuning: Tuning) -> frozenset[Form]:
    return frozenset(form for form in forms if tuning.allows(form.adaptation))
