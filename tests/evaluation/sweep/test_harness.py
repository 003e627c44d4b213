import asyncio

import pytest

from hstar.evaluation.sweep.harness import Harness
from hstar.evaluation.sweep.playback import Asking
from hstar.evaluation.target import find_target
from hstar.settings import Settings, Tuning
from hstar.simulator.backend import Machine, simulated
from hstar.simulator.workload import synthetic

DRASTIC = Tuning(threshold=2000, keep=600)


def runs_on(machine, *tunings):
    async def run():
        async with simulated(machine) as backend:
            target = await find_target(Settings(upstream=backend.url))
            harness = Harness(target, Asking(target.model), simulated=False, on_turn=lambda: None)
            workload = [synthetic(15_000, turn_tokens=300)]
            return target, [await harness.through_proxy(workload, tuning) for tuning in tunings]

    return asyncio.run(run())


def test_a_drastic_compaction_loses_lines_and_leaves_nothing_to_the_next_run():
    _, (drastic, roomy) = runs_on(Machine(), DRASTIC, Tuning(threshold=50_000))
    assert drastic.retention.lines_used == roomy.retention.lines_used
    assert drastic.retention.lines < roomy.retention.lines == 1
    assert {row.action for row in roomy.rows} == {"pass"}


@pytest.mark.parametrize("flavour", ["ollama", "vllm"])
def test_a_server_without_timings_is_timed_from_outside(flavour):
    target, (run,) = runs_on(Machine(flavour=flavour, speed=300), DRASTIC)
    assert 0 < run.total("rebuild_seconds") < run.total("prefill_seconds") < run.wall_seconds
    assert run.evidence.identity == target.identity
