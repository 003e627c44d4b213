from dataclasses import replace

import pytest

from hstar.learning.curves import fit_speeds, plain_tokens
from hstar.learning.drafts import without_hidden_drafts
from hstar.learning.evidence import Evidence, Identity, Observation, dump_evidence, load_evidence
from hstar.learning.samples import Drafts, Load, Measurement, Sample, samples_of
from tests.support.drafting import MACHINE, TELLS, DraftedRun, best_fixed

SEEDS = (0, 1, 2)


def reply(depth, output, drafts, seconds):
    return Measurement(
        0,
        depth,
        output,
        depth - 500,
        None,
        MACHINE.prefill_seconds(depth - 500, depth),
        seconds,
        drafts=drafts,
    )


@pytest.mark.parametrize("tells", TELLS)
def test_the_curve_is_that_of_plain_replies_and_drafts_are_not_taken_for_drift(tells):
    run = DraftedRun(tells, share=0.6).run()
    for depth in (14_000, 24_000):
        expected = MACHINE.speeds.decode.per_token(depth)
        assert run.profile.speeds.decode.per_token(depth) == pytest.approx(expected, rel=0.06)
    assert run.forgot == 0


@pytest.mark.parametrize("tells", TELLS)
def test_the_learned_threshold_costs_within_two_percent_of_the_best_fixed_one(tells):
    best, _ = best_fixed(SEEDS)
    assert sum(DraftedRun(tells, seed=seed).run().seconds for seed in SEEDS) < 1.02 * best * len(SEEDS)


def test_noise_is_not_taken_for_drafts():
    run = DraftedRun("streams", share=0, turns=100).run()
    samples = run.profile.evidence.samples()
    noisy = [each._replace(seconds=each.seconds * 1.25 ** (at % 5)) for at, each in enumerate(samples)]
    assert without_hidden_drafts(samples) is samples
    assert without_hidden_drafts(noisy) is noisy


def test_when_every_reply_is_drafted_the_curve_is_that_of_a_step():
    samples = []
    for turn in range(40):
        depth, drafts = 2000 + 700 * turn, Drafts(200, 20 + turn * 37 % 160)
        seconds = MACHINE.decode_seconds(depth, depth + 299 - drafts.accepted) + MACHINE.prefill_seconds(
            depth, depth + 200
        )
        samples += samples_of(reply(depth, 300, drafts, seconds))
    line = fit_speeds(samples, True).decode.line
    assert (line.s0, line.k) == pytest.approx((MACHINE.decode_s0, MACHINE.decode_k), rel=0.02)


def test_a_drafted_reply_counts_as_the_plain_tokens_that_take_as_long():
    plain = MACHINE.decode_seconds(9000, 9399)
    counted, hidden = (reply(9000, 400, drafts, plain / 4) for drafts in (Drafts(384, 320), Drafts()))
    assert plain_tokens(counted, MACHINE.speeds) == plain_tokens(hidden, MACHINE.speeds) == pytest.approx(100)
    assert plain_tokens(counted, None) == 80
    assert plain_tokens(replace(hidden, decode_seconds=plain * 0.9), MACHINE.speeds) == 400
    assert plain_tokens(replace(counted, decode_seconds=plain * 1.2), MACHINE.speeds) == pytest.approx(480)


def test_drafts_are_stored_with_their_samples():
    plain = Sample(1.0, 900, 900, 50, 1.0)
    samples = [plain, plain._replace(load=Load(1, 2, 3, 4)), plain._replace(drafts=Drafts(64, 30))]
    evidence = Evidence(Identity("llama.cpp", "m", "", "", ""))
    evidence.add(Observation(samples))
    assert load_evidence(dump_evidence(evidence)).samples() == samples
