import pytest

from tests.support.backend import says, scripted


@pytest.fixture
def backend():
    with scripted(default=says(usage=None)) as server:
        server.default = lambda wire: says(
            usage={"prompt_tokens": len(wire.raw) // 4, "completion_tokens": 5}
        )(wire)
        yield server
