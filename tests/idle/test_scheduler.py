import asyncio

from hstar.background.tasks import Tasks
from hstar.idle.scheduler import MIN_STREAK, Job, JobKind, Scheduler, WarmUp
from hstar.telemetry.metrics import Metrics
from tests.support.conversations import prompt_after

OWNER, OTHER, PROMPT = object(), object(), prompt_after(2)


async def request(arrival):
    """Each in a task of its own, as the server runs them."""
    result = await asyncio.create_task(arrival)
    await asyncio.sleep(0.001)
    return result


async def owned():
    scheduler = Scheduler(Tasks(Metrics(list)))
    await request(scheduler.make_way(OTHER, PROMPT))
    for _ in range(MIN_STREAK):
        assert not scheduler.belongs_to(OWNER)
        await request(scheduler.make_way(OWNER, PROMPT))
    return scheduler


def job(kind, log, delay=0.0, seconds=0.0):
    async def work():
        log.append(kind)
        await asyncio.sleep(seconds)
        return WarmUp(0, 0, tokens=kind)

    return Job(kind, OWNER, PROMPT, work, delay)


def test_jobs_wait_for_the_requests_to_end_and_then_run_by_priority_and_delay():
    async def scenario():
        scheduler, log = await owned(), []

        async def turn():
            await scheduler.make_way(OWNER, PROMPT)
            scheduler.submit(job(JobKind.COMPACT, log, delay=0.3))
            scheduler.submit(job(JobKind.PREFILL, log))
            scheduler.submit(job(JobKind.COMPACT, log))
            await asyncio.sleep(0.01)
            assert log == []

        await request(turn())
        await asyncio.sleep(0.4)
        return log

    assert asyncio.run(scenario()) == [JobKind.COMPACT, JobKind.PREFILL, JobKind.COMPACT]


def test_a_side_request_leaves_the_streak_and_another_conversation_ends_it():
    async def scenario():
        scheduler, log = await owned(), []
        await request(scheduler.step_aside())
        assert scheduler.belongs_to(OWNER)
        scheduler.submit(job(JobKind.PREFILL, log, delay=0.05))
        await request(scheduler.make_way(OTHER, PROMPT))
        await asyncio.sleep(0.1)
        return scheduler.belongs_to(OWNER), log

    assert asyncio.run(scenario()) == (False, [])


def test_only_the_turn_that_a_job_serves_waits_for_it_and_claims_it():
    async def claimed_by(cell, prompt, kind=JobKind.PREFILL):
        scheduler = await owned()
        scheduler.submit(job(kind, [], seconds=0.05))
        done = await request(scheduler.make_way(cell, prompt))
        return done and done.tokens

    assert asyncio.run(claimed_by(OWNER, prompt_after(3))) is JobKind.PREFILL
    assert asyncio.run(claimed_by(OWNER, prompt_after(1))) is None
    assert asyncio.run(claimed_by(OTHER, prompt_after(3))) is None
    assert asyncio.run(claimed_by(OWNER, prompt_after(3), JobKind.PLAN)) is None


def test_a_parent_has_its_streak_again_after_its_subagent():
    async def scenario():
        scheduler = await owned()
        await request(scheduler.make_way(OTHER, PROMPT, is_subagent=True))
        meanwhile = scheduler.belongs_to(OWNER)
        await request(scheduler.make_way(OWNER, PROMPT))
        return meanwhile, scheduler.belongs_to(OWNER)

    assert asyncio.run(scenario()) == (False, True)


def test_the_chance_of_ending_in_time_follows_the_pauses():
    async def after_pauses(needed):
        scheduler = await owned()
        for _ in range(6):
            scheduler.rest(job(JobKind.PREFILL, []), needed)
            await request(scheduler.make_way(OWNER, PROMPT))
        return scheduler.in_time

    assert asyncio.run(after_pauses(needed=0)) > 0.95
    assert asyncio.run(after_pauses(needed=60)) < 0.05
