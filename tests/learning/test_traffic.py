"""Learning from requests that share a server, in simulated time."""

from dataclasses import replace

import pytest

from hstar.learning.evidence import dump_evidence, load_evidence
from hstar.learning.samples import IDLE, CacheGuess, Load, Measurement
from hstar.learning.traffic import MAX_UNSETTLED, Traffic
from tests.support.team import MACHINE, Team, best_fixed


def request(first_token, total, prompt=1000):
    waits = {"first_token_wait": first_token, "total_wait": total}
    return Measurement(0, prompt, 11, guess=CacheGuess(0, 8), queued=True, shared=True, **waits)


@pytest.mark.parametrize(
    "case",
    [{}, {"streams": False}, {"machine": replace(MACHINE, slots=2)}],
    ids=["streams", "whole", "queue"],
)
def test_four_agents_are_learned_and_finish_about_as_soon_as_with_the_best_fixed_threshold(case):
    team = Team(**case).run()
    assert team.learned_after <= 100
    assert team.seconds <= 1.05 * best_fixed(**case)[0]


@pytest.mark.parametrize("slots", [1, 16])
def test_the_curves_are_those_of_the_idle_machine(slots):
    evidence = Team(machine=replace(MACHINE, slots=slots)).run().profile.evidence
    speeds = load_evidence(dump_evidence(evidence)).speeds()
    assert speeds.prefill.seconds(3000, 20_000) == pytest.approx(
        MACHINE.prefill_seconds(3000, 20_000), rel=0.1
    )
    assert (speeds.decode.line.s0, speeds.decode.line.k) == pytest.approx((61, MACHINE.decode_k), rel=0.1)


def test_on_a_server_with_one_slot_a_request_begins_when_the_one_before_it_ends():
    traffic = Traffic()
    traffic.add(request(1, 3), started=0)
    traffic.add(request(4, 6), started=1)
    _, (_, samples) = traffic.settle(oldest_running=10, slots=None)
    assert [(sample.seconds, sample.load) for sample in samples] == [(2, IDLE), (2, IDLE)]


def test_a_reply_is_charged_for_a_prompt_that_was_read_while_it_was_written():
    traffic = Traffic()
    traffic.add(request(1, 6, prompt=500), started=2)
    assert traffic.settle(oldest_running=0, slots=4) == []
    traffic.add(request(1, 11), started=0)
    _, (_, (decode, prefill)) = traffic.settle(oldest_running=20, slots=4)
    assert (decode.load, prefill.load) == (Load(500, 500 * 250, 5, 5 * 500), IDLE)


def test_an_endless_request_does_not_stop_learning():
    traffic = Traffic()
    for number in range(MAX_UNSETTLED + 5):
        traffic.add(request(1, 3), started=number + 1)
    assert len(traffic.settle(oldest_running=0, slots=4)) == 5
