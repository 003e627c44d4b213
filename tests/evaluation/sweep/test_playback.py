import asyncio
from itertools import pairwise

import pytest

from hstar.evaluation.client import ChatClient, RequestFailed
from hstar.evaluation.sweep.playback import Asking, play
from hstar.recordings.recording import Recording
from hstar.simulator.backend import Machine, simulated
from hstar.simulator.workload import synthetic


def served_by(machine, *conversations, reply_tokens=None):
    async def run():
        async with simulated(machine) as backend:
            for conversation in conversations:
                async for _ in play(ChatClient(backend.url), conversation, Asking("m", reply_tokens)):
                    pass
            return list(backend.served)

    return asyncio.run(run())


def test_the_conversation_goes_on_from_the_reply_that_the_server_cached():
    served = served_by(Machine(), synthetic(8000))
    for before, after in pairwise(served):
        reply = after.messages[len(before.messages)]["content"]
        assert reply.startswith("Now let")
        assert after.cached_tokens >= before.prompt_tokens + len(reply) // 4


def test_a_second_run_does_the_same_work_and_finds_nothing_cached():
    conversation = Recording("no tools", synthetic(5000).messages)
    served, turns = served_by(Machine(), conversation, conversation), conversation.turns
    work = [(each.prompt_tokens, each.output_tokens) for each in served]
    assert work[:turns] == work[turns:]
    assert served[turns].cached_tokens < 10


def test_a_command_written_in_the_reply_stays():
    command = "```bash\ncat setup.py\n```"
    turns = [
        ("user", "Go."),
        ("assistant", f"I will look.\n{command}"),
        ("user", "..."),
        ("assistant", "Done."),
    ]
    conversation = Recording("text", [{"role": role, "content": text} for role, text in turns])
    reply = served_by(Machine(), conversation)[1].messages[1]["content"]
    assert reply.startswith("Now let")
    assert reply.endswith(command)


def test_assistant_messages_in_a_row_are_one_turn():
    roles = ["assistant", "user", "assistant", "assistant", "user"]
    conversation = Recording("split", [{"role": role, "content": "Some words."} for role in roles])
    assert len(served_by(Machine(), conversation)) == conversation.turns == 1


def test_replies_can_be_capped():
    assert {each.output_tokens for each in served_by(Machine(), synthetic(3000), reply_tokens=7)} == {7}


def test_a_refusal_carries_the_servers_reason():
    with pytest.raises(RequestFailed, match=r"400.*context size"):
        served_by(Machine(window=1000), synthetic(5000))
