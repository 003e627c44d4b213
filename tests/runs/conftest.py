import pytest

from tests.support.backend import says, scripted


@pytest.fixture
def backend():
    """It counts a token for every three characters."""

    def counting(wire):
        tokens = len(str(wire.body["messages"])) // 3
        says(usage={"prompt_tokens": tokens, "completion_tokens": 5})(wire)

    with scripted(default=counting) as server:
        yield server
