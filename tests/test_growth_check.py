"""The check of growth passes what is linear and fails what is not, on a clock that the work itself moves."""

from types import SimpleNamespace

import pytest

from tests.support import growth


@pytest.fixture
def check(monkeypatch):
    spent = []
    monkeypatch.setattr(growth, "time", SimpleNamespace(thread_time=lambda: sum(spent)))
    return lambda cost: growth.assert_linear(lambda size: spent.append(cost(size)), lambda size, _: size, 100)


def test_linear_work_that_outgrows_a_cache_passes(check):
    check(lambda size: size * (1.5 if size > 500 else 1))


@pytest.mark.parametrize("cost", [lambda n: n**2, lambda n: n + n**2 / 3000, lambda n: n**1.2])
def test_work_that_grows_faster_fails(check, cost):
    with pytest.raises(AssertionError, match="times the CPU"):
        check(cost)
