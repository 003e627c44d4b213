import asyncio
from dataclasses import replace

import pytest
from openai import AsyncOpenAI, BadRequestError

from hstar.simulator.backend import Machine, simulated
from hstar.upstream import discovery
from hstar.upstream.probe import Probe
from hstar.upstream.too_long import read_overflow
from hstar.upstream.transport import PooledTransport

FLAVOURS = ["llama.cpp", "ollama", "vllm"]
TASK = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "task " * 800}]


def with_backend(machine, scenario):
    async def run():
        async with (
            simulated(machine) as backend,
            AsyncOpenAI(base_url=f"{backend.url}/v1", api_key="-") as client,
        ):
            return await scenario(backend, client.chat.completions.create)

    return asyncio.run(run())


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_discovery_finds_the_flavour_and_window(flavour):
    async def scenario(backend, ask):
        async with PooledTransport() as transport:
            probe = Probe(transport, backend.url)
            kind = await discovery.identify(probe)
            return await discovery.describe(probe, kind, "simulated", load=True)

    info = with_backend(Machine(flavour=flavour, window=9000), scenario)
    assert (info.kind, info.window, info.loaded) == (flavour, 9000, True)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_a_stream_carries_the_same_reply_as_a_whole_one(flavour):
    async def scenario(backend, ask):
        whole = await ask(model="m", messages=TASK, max_tokens=50)
        options = {"stream": True, "stream_options": {"include_usage": True}}
        return whole, [chunk async for chunk in await ask(model="m", messages=TASK, max_tokens=50, **options)]

    whole, chunks = with_backend(Machine(flavour=flavour), scenario)
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1])
        == whole.choices[0].message.content
    )
    assert chunks[-1].usage.completion_tokens == whole.usage.completion_tokens == 50
    assert hasattr(chunks[-1], "timings") == hasattr(whole, "timings") == (flavour == "llama.cpp")


def test_the_cache_holds_the_prompt_and_reply_up_to_the_first_change():
    async def scenario(backend, ask):
        reply = (await ask(model="m", messages=TASK, max_tokens=100)).choices[0].message.content
        longer = [*TASK, {"role": "assistant", "content": reply}, {"role": "user", "content": "Go on."}]
        await ask(model="m", messages=longer)
        await ask(model="m", messages=[TASK[0], {"role": "user", "content": "task " * 400 + "Other."}])
        backend.machine = replace(backend.machine, prefix_cache=False)
        await ask(model="m", messages=TASK)
        return backend.served

    first, extended, edited, uncached = with_backend(Machine(), scenario)
    assert first.cached_tokens == uncached.cached_tokens == 0
    assert extended.cached_tokens == first.prompt_tokens + 100
    assert edited.cached_tokens == pytest.approx(500, abs=10)


def test_speed_is_halved_at_depth_k():
    machine = Machine(prefill_s0=1000, prefill_k=5000, decode_s0=10, decode_k=2000)
    assert machine.prefill_seconds(4950, 5050) == pytest.approx(100 / 500)
    assert machine.decode_seconds(1995, 2005) == pytest.approx(10 / 5)


@pytest.mark.parametrize(
    ("flavour", "window", "cap_is_at_fault"), [("llama.cpp", 900, False), ("vllm", 1100, True)]
)
def test_an_overflow_is_refused_in_the_flavours_words(flavour, window, cap_is_at_fault):
    async def scenario(backend, ask):
        with pytest.raises(BadRequestError) as refusal:
            await ask(model="m", messages=TASK, max_tokens=200)
        return read_overflow(400, refusal.value.response.content)

    overflow = with_backend(Machine(flavour=flavour, window=window), scenario)
    assert (overflow.window, overflow.output_cap) == (window, cap_is_at_fault)


def test_ollama_drops_the_task_without_a_word():
    later = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]

    async def scenario(backend, ask):
        await ask(model="m", messages=TASK + later)
        return backend.served[0].messages

    assert with_backend(Machine(flavour="ollama", window=900), scenario) == [TASK[0], *later]


def test_a_malformed_request_is_a_400():
    async def scenario(backend, ask):
        with pytest.raises(BadRequestError, match="not a chat request"):
            await ask(model="m", messages=["hello"])

    with_backend(Machine(), scenario)
