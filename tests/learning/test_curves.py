from random import Random

import pytest

from hstar.learning.curves import fit_speeds
from hstar.learning.evidence import Evidence, Identity, Observation, dump_evidence, load_evidence
from hstar.learning.profile import Profile
from hstar.learning.samples import CacheGuess, Measurement, Phase, Sample, samples_of
from hstar.learning.workload import WorkloadStats
from hstar.simulator.machine import Machine

MACHINE = Machine(prefill_s0=2000, prefill_k=10_000, decode_s0=60, decode_k=40_000)
IDENTITY = Identity("ollama", "m", "Q8_0", "", "")
DAY = 86_400


def turns(
    count, seed=0, machine=MACHINE, noise=0.05, evicted=0.0, held=False, start=0.0, pace=10.0, slow=1.0
):
    """Measurements of a conversation on a server that reports neither timings nor cached counts."""
    random, depth = Random(seed), 0
    for number in range(count):
        cached = depth if depth < 30_000 else 0
        depth, output = cached + random.choice([80, 300, 1200, 4000]), random.randint(30, 400)
        really_cached = cached if machine.prefix_cache and random.random() >= evicted else 0
        prefill = (
            (0.02 + machine.prefill_seconds(really_cached, depth)) * random.lognormvariate(0, noise) * slow
        )
        decode = machine.decode_seconds(depth, depth + output - 1) * random.lognormvariate(0, noise) * slow
        waits = {"first_token_wait": None if held else prefill, "total_wait": prefill + decode}
        yield Measurement(start + number * pace, depth, output, guess=CacheGuess(cached, 8), **waits)
        depth += output


def fitted(measurements):
    return fit_speeds([sample for seen in measurements for sample in samples_of(seen)], None)


def teach(profile, measurements):
    for seen in measurements:
        profile.observe(Observation(samples_of(seen)))
        if profile.wants_fit:
            profile.adopt(profile.evidence.speeds())
    return profile


def speed_at(speeds, depth):
    return 1 / speeds.prefill.per_token(depth)


@pytest.mark.parametrize("seed", range(5))
def test_latency_alone_gives_the_curves_despite_noise_and_evictions(seed):
    speeds = fitted(turns(150, seed, evicted=0.2))
    assert speeds.prefill.line.k == pytest.approx(10_000, rel=0.15)
    assert speeds.prefill.line.s0 == pytest.approx(2000, rel=0.1)
    assert speeds.decode.line.k == pytest.approx(40_000, rel=0.15)
    assert speeds.prefix_cache and speeds.progress == 1


def test_turns_that_time_only_the_sum_of_both_phases_still_teach_both():
    speeds = fitted(turns(200, held=True, noise=0.02))
    assert speeds.prefill.line.k == pytest.approx(10_000, rel=0.25)
    assert speeds.decode.line.s0 == pytest.approx(60, rel=0.1)


def test_a_missing_prefix_cache_is_told_from_latency():
    speeds = fitted(turns(40, machine=Machine(prefill_s0=2000, prefill_k=10_000, prefix_cache=False)))
    assert not speeds.prefix_cache
    assert speeds.prefill.line.k == pytest.approx(10_000, rel=0.2)


def test_noise_on_a_flat_curve_is_not_a_slope():
    flat = Machine(prefill_k=1e15, decode_k=1e15)
    slopes = [fitted(turns(100, seed, flat, noise=0.2)).prefill.line.slope for seed in range(10)]
    assert slopes.count(0) >= 8


def test_buckets_bend_the_line_where_the_machine_does():
    def pace(depth):
        return 0.001 * (1 + depth / 50_000) * (1.6 if depth > 23_200 else 1)

    speeds = fit_speeds([Sample(0, at, at + 100, 0, 100 * pace(at)) for at in range(0, 32_000, 100)], True)
    miss = abs(speeds.prefill.per_token(28_000) / pace(28_000) - 1)
    assert miss < 0.08 and miss < abs(speeds.prefill.line.at(28_000) / pace(28_000) - 1) / 2
    assert speeds.prefill.per_token(100_000) > speeds.prefill.per_token(30_000)


@pytest.mark.parametrize(
    ("facts", "phases"),
    [
        ({}, [Phase.DECODE, Phase.PREFILL]),
        ({"queued": True}, [Phase.DECODE]),
        ({"queued": True, "prefill_seconds": 1.0}, [Phase.DECODE, Phase.PREFILL]),
        ({"first_token_wait": None}, [Phase.BOTH]),
        ({"first_token_wait": None, "queued": True}, []),
        ({"guess": None}, [Phase.DECODE]),
    ],
)
def test_waits_that_are_not_a_speed_are_left_out(facts, phases):
    usual = {"guess": CacheGuess(500, 8), "first_token_wait": 1.0, "total_wait": 3.0}
    assert [sample.phase for sample in samples_of(Measurement(0, 1000, 50, **usual | facts))] == phases


def test_any_samples_at_all_can_be_fitted():
    random = Random(1)
    for _ in range(300):
        depths = random.choice([[1], [5000], [1, 2, 10**6], range(1, 50_000)])
        samples = []
        for _ in range(random.randint(0, 12)):
            depth, generated = random.choice(depths), random.choice([0, 0, 5, 900])
            start = random.choice([0, depth - 1, depth if generated else 0])
            samples.append(
                Sample(0, start, depth, generated, 10 ** random.uniform(-7, 4), 1, random.choice([0, 9]))
            )
        speeds = fit_speeds(samples, None)
        assert speeds is None or (speeds.seconds(0, 1000, 10) > 0 and 0 <= speeds.progress <= 1)


def test_short_chats_are_not_enough_to_go_by():
    chats = [Measurement(n, 40 + n, 30, cached_tokens=0, prefill_seconds=0.05) for n in range(100)]
    assert teach(Profile(Evidence(IDENTITY)), chats).speeds is None


def test_a_slow_minute_changes_nothing_even_across_a_restart():
    profile = teach(Profile(Evidence(IDENTITY)), turns(600))
    held = profile.speeds
    teach(profile, turns(120, 1, start=6000, pace=0.5, slow=3))
    teach(profile, turns(20, 2, start=6060))
    assert profile.speeds is held
    restarted = load_evidence(dump_evidence(profile.evidence)).speeds()
    assert speed_at(restarted, 15_000) == pytest.approx(speed_at(held, 15_000), rel=0.1)


@pytest.mark.parametrize("slow", [0.5, 2])
def test_a_lasting_change_of_speed_is_relearned(slow):
    profile = teach(Profile(Evidence(IDENTITY)), turns(600))
    before = speed_at(profile.speeds, 15_000)
    teach(profile, turns(80, 1, start=6000, slow=slow))
    assert speed_at(profile.speeds, 15_000) == pytest.approx(before / slow, rel=0.1)


def test_old_evidence_fades():
    evidence = Evidence(IDENTITY)
    for seen in (*turns(100), *turns(30, 1, start=100 * DAY, slow=2)):
        evidence.add(Observation(samples_of(seen)))
    assert speed_at(evidence.speeds(), 10_000) == pytest.approx(500, rel=0.1)


def test_the_first_stored_form_of_a_profile_still_opens():
    stored = (
        b'{"identity":{"backend":"ollama","model":"m","quantisation":"Q8_0","kv_cache":"","hardware":""},'
        b'"observations":7,"window":4096,"typical":{"head":90.0,"alpha":0.5,"beta":0.5,"growth_per_turn":300.0,'
        b'"rebuild_share":1.0,"making_seconds":0.0,"loss_seconds":2.0,"refetch_rate":0.0,"keep_boost":1.0,'
        b'"token_scale":1.0},"cache_hits":[true],"samples":[[5.0,10,200,0,0.25,1.0,8,true]]}'
    )
    evidence = load_evidence(stored)
    assert (evidence.identity, evidence.observations, evidence.window) == (IDENTITY, 7, 4096)
    assert evidence.typical == WorkloadStats(
        head=90, alpha=0.5, beta=0.5, growth_per_turn=300, loss_seconds=2
    )
    assert evidence.samples() == [Sample(5.0, 10, 200, 0, 0.25, 1.0, 8, True)]
