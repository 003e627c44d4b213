"""Upstreams mocked with respx, for dialogues that need no stream and no socket."""

import json
from contextlib import contextmanager

import httpx
import respx

from tests.support.backend import USAGE
from tests.support.proxy import proxy
from tests.support.recorded import NOT_FOUND

MOCKED = "http://upstream.test"


class Mocked(respx.Router):
    """The first route that matches answers, so `site` comes after a server's other routes."""

    def __init__(self):
        super().__init__(assert_all_called=False)
        self.transport = httpx.MockTransport(self.async_handler)

    def site(self, pages, otherwise=NOT_FOUND, at=MOCKED):
        """`pages` are recorded replies, by path."""

        def page(request):
            reply = pages.get(request.url.path, otherwise)
            return httpx.Response(reply.status, content=reply.body, headers=reply.headers)

        self.route(url__startswith=at).mock(side_effect=page)
        return self

    def model(self, *replies, at=MOCKED):
        """A server of no known kind that gives these responses, or raises these errors, in turn."""
        route = self.post(f"{at}/v1/chat/completions").mock(side_effect=replies)
        self.site({}, at=at)
        return route


@contextmanager
def mocked_proxy(state_dir, *replies, **settings):
    """The proxy in front of one mocked model, and that model's route."""
    mocked = Mocked()
    model = mocked.model(*replies)
    with proxy(MOCKED, state_dir, mocked.transport, **settings) as hstar:
        yield hstar, model


def completion(content="Hi", finish="stop", **fields):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content} | fields,
        "finish_reason": finish,
    }
    return httpx.Response(200, json={"id": "c1", "choices": [choice], "usage": USAGE})


def refusal(status, message="no", headers=None):
    return httpx.Response(status, json={"error": {"message": message}}, headers=headers)


def bodies(route):
    return [json.loads(each.request.content) for each in route.calls]
