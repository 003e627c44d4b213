"""Asking a server whether it takes a form of request whole. None is no answer."""

from contextlib import suppress
from secrets import token_hex

from hstar.adaptations import Support
from hstar.dialects.base import Dialect, Request
from hstar.dialects.fit.forms import LEAST_GROWTH, LONG, SHORT, Form, numbered_messages, shows_in_order, trial
from hstar.dialects.shapes import only, without
from hstar.errors import UpstreamError
from hstar.upstream.dispatch import ask
from hstar.upstream.probe import Unreachable
from hstar.upstream.routing import Route


async def by_rendering(route: Route, request: Request, form: Form) -> Support | None:
    """Have the server show the prompt that it would make. That runs no model and leaves its cache alone."""
    render, messages = route.backend.render, numbered_messages(form)
    if not (render and messages):
        return None
    # Other options than the client's would make Ollama load the model again.
    body = only(request.body, "options", "keep_alive", "chat_template_kwargs")
    with suppress(Unreachable):
        probe = route.server.link.probe(route.headers)
        prompt = await render(probe, body | {"model": route.model, "messages": messages})
        if prompt is not None:
            return Support.WHOLE if shows_in_order(prompt, messages) else Support.LACKING
    return None


async def by_counting(route: Route, dialect: Dialect, request: Request, form: Form) -> Support | None:
    """Send a short text and a long one in that form, and see whether the server's count grows."""
    like, counts = without(request.body, *dialect.format_keys), []
    for text in (SHORT, LONG):
        # No two may be the same once the text is dropped: on a hybrid model, that can abort llama.cpp.
        body = trial(dialect, like, form, text, f"Hello {token_hex(3)}")
        try:
            response = await ask(route, dialect, body)
        except UpstreamError as error:
            # A 500 may only be about the one token. But adapting needlessly does no harm, and a drop does.
            return Support.LACKING if error.status in (400, 422, 500) else None
        if not (tokens := response.reply.usage.prompt_tokens):
            return None
        counts.append(tokens)
    return Support.WHOLE if counts[1] - counts[0] >= LEAST_GROWTH else Support.LACKING
