"""What real clients do to a history, acted out with made-up messages. See docs/reference/clients.md."""

import json
from dataclasses import dataclass
from itertools import pairwise

import httpx
import pytest

from tests.support.backend import refuses, says, scripted
from tests.support.histories import assistant, tool_step, user
from tests.support.proxy import proxy
from tests.support.template import prompt_of, text_of, tokens_of, uncached

WINDOW, THRESHOLD, KEEP = 32_000, 4_000, 2_000
STEPS = 20
SYSTEM = {"role": "system", "content": "You maintain a parcel service."}
TASK = "Find out why parcels to zone 9 are charged twice, and mend it."
TASKED = (SYSTEM, user(TASK))


def listing(name, lines=40):
    return "\n".join(f"{name}_rate_{line} = tariff(zone, {line})" for line in range(lines))


def reading(step):
    call_id = f"call_{step}"
    return tool_step("read", {"path": f"part{step}.py", "limit": 99}, listing(f"part{step}"), call_id=call_id)


def histories(opening=TASKED, step=reading, steps=STEPS):
    """What an agent that only appends sends on each turn."""
    messages = list(opening)
    for number in range(steps):
        messages = [*messages, *step(number)]
        yield messages


def counting(wire):
    tokens = tokens_of(wire.body)
    says(usage={"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5})(wire)


@dataclass
class Turn:
    sent: dict
    forwarded: dict
    response: httpx.Response

    @property
    def action(self):
        return self.response.headers["x-hstar-action"]


@pytest.fixture
def backend():
    with scripted(default=counting) as server:
        yield server


@pytest.fixture
def settings():
    return {"window": WINDOW, "threshold": THRESHOLD, "keep": KEEP}


@pytest.fixture
def send(backend, settings, tmp_path):
    def send(messages, headers=None, **fields):
        response = hstar.chat(messages, headers, **fields).raise_for_status()
        return Turn({"messages": messages} | fields, backend.requests[-1].body, response)

    with proxy(backend.url, tmp_path, prewarm=False, **settings) as hstar:
        yield send
        assert hstar.metric("hstar_failures_total") == 0


def assert_well_served(turns):
    """It compacts now and then, keeps the task, and otherwise costs no cache that the client would not."""
    compactions = [number for number, turn in enumerate(turns) if turn.action == "compact"]
    assert len(compactions) >= 2
    assert all(later - earlier > 2 for earlier, later in pairwise(compactions)), compactions
    assert "pass" not in [turn.action for turn in turns[compactions[0] :]]
    for earlier, turn in pairwise(turns):
        assert TASK in prompt_of(turn.forwarded)
        assert turn.forwarded["messages"][-1] == turn.sent["messages"][-1]
        if turn.action != "compact":
            assert uncached(earlier.forwarded, turn.forwarded) <= uncached(earlier.sent, turn.sent)


def compacted(send, **shape):
    """The first turn that is compacted."""
    return next(turn for turn in map(send, histories(**shape)) if turn.action == "compact")


# Sizes


@pytest.mark.parametrize("settings", [{"window": WINDOW}])
def test_a_head_of_half_the_window_stays_whole_and_leaves_room_to_work(send):
    system = {"role": "system", "content": listing("rule", 1200)}
    tools = [{"type": "function", "function": {"name": "read", "description": listing("usage", 800)}}]
    turns = [send(messages, tools=tools) for messages in histories([system, user(TASK)], steps=45)]
    assert tokens_of(turns[0].sent) > WINDOW / 2
    assert_well_served(turns)
    assert all(turn.forwarded["messages"][0] == system and turn.forwarded["tools"] == tools for turn in turns)


def test_a_head_above_the_threshold_does_not_compact_every_turn(send):
    system = {"role": "system", "content": listing("rule", 600)}
    assert_well_served([send(messages) for messages in histories([system, user(TASK)])])


@pytest.mark.parametrize("settings", [{"window": WINDOW}])
@pytest.mark.parametrize("cap", ["max_tokens", "max_completion_tokens"])
def test_an_output_cap_as_large_as_the_window_costs_no_history(send, cap):
    *_, messages = histories(steps=50)
    turn = send(messages, **{cap: WINDOW})
    assert tokens_of(turn.sent) > WINDOW / 2
    assert turn.forwarded["messages"] == messages
    assert turn.forwarded[cap] == WINDOW


@pytest.mark.parametrize("settings", [{"window": WINDOW}])
def test_a_cap_that_the_server_cannot_fit_is_lowered_before_history_is_cut(send, backend):
    *_, messages = histories()
    tokens = tokens_of({"messages": messages})
    complaint = (
        f"This model's maximum context length is {WINDOW} tokens. However, you requested {tokens + WINDOW} "
        f"tokens ({tokens} in the messages, {WINDOW} in the completion)."
    )
    backend.script.append(refuses(400, complaint))
    turn = send(messages, max_tokens=WINDOW)
    assert turn.forwarded["messages"] == messages
    assert WINDOW / 2 < turn.forwarded["max_tokens"] <= WINDOW - tokens


@pytest.mark.parametrize("settings", [{"window": 8_000, "threshold": "100%"}])
def test_an_output_cap_that_shrinks_as_the_window_fills_does_not_put_compaction_off(send):
    tokens, turns = 0, []
    for messages in histories(steps=36):
        turns.append(send(messages, max_tokens=max(1, 6_000 - tokens)))
        tokens = tokens_of(turns[-1].forwarded)
    assert_well_served(turns)
    assert max(tokens_of(turn.forwarded) for turn in turns) < 6_200


def test_usage_is_that_of_the_forwarded_prompt(send):
    turn = compacted(send)
    assert turn.response.json()["usage"]["prompt_tokens"] == tokens_of(turn.forwarded) < tokens_of(turn.sent)


@pytest.mark.parametrize("asked", [False, True])
def test_a_stream_carries_usage_only_if_asked(send, asked):
    options = {"stream_options": {"include_usage": True}} if asked else {}
    turn = send(compacted(send).sent["messages"], stream=True, **options)
    assert (f'"prompt_tokens": {tokens_of(turn.forwarded)}' in turn.response.text) == asked


# Side requests


def title(_):
    return [{"role": "system", "content": "Name this thread."}, user("Give a title for:"), user(TASK)]


def title_from_the_task_alone(_):
    return [{"role": "system", "content": "Name this thread."}, user(TASK)]


def suggestion(messages):
    return [*messages, assistant("So far so good."), user("What will the user type next?")]


def memory(messages):
    return [{"role": "system", "content": "You keep notes."}, *suggestion(messages)[1:]]


@pytest.mark.parametrize("side_request", [title, title_from_the_task_alone, suggestion, memory])
def test_side_requests_under_the_same_id_leave_the_conversation_alone(send, side_request):
    session, turns, asides = {"x-session-id": "one"}, [], []
    for messages in histories():
        turns.append(send(messages, session))
        asides.append(send(side_request(messages), session))
    assert_well_served(turns)
    for aside in asides:
        assert aside.forwarded["messages"][0] == aside.sent["messages"][0]
        assert aside.forwarded["messages"][-1] == aside.sent["messages"][-1]


# The same history, spelt differently


def with_calls(message, change):
    return (
        message | {"tool_calls": list(map(change, message["tool_calls"]))}
        if "tool_calls" in message
        else message
    )


def reserialised_arguments(message):
    def change(call):
        arguments = json.dumps(json.loads(call["function"]["arguments"]), sort_keys=True, indent=1)
        return call | {"function": call["function"] | {"arguments": arguments}}

    return with_calls(message, change)


def nulls_and_index(message):
    def change(call):
        return call | {"index": 0, "function": call["function"] | {"parsed_arguments": None}}

    nulls = dict.fromkeys(["refusal", "annotations", "audio", "function_call", "parsed", "content"])
    return with_calls(message, change) | nulls if message["role"] == "assistant" else message


def content_as_parts(message):
    return message | {"content": [{"type": "text", "text": message["content"]}]}


def keys_reversed(message):
    return dict(reversed(message.items()))


def new_call_ids(message):
    if message["role"] == "tool":
        return message | {"tool_call_id": f"re_{message['tool_call_id']}"}
    return with_calls(message, lambda call: call | {"id": f"re_{call['id']}"})


@pytest.mark.parametrize(
    "respell", [reserialised_arguments, nulls_and_index, content_as_parts, keys_reversed, new_call_ids]
)
def test_spelling_does_not_change_the_prompt_and_passes_as_it_came(send, respell):
    turns = [
        send(messages if number % 2 else list(map(respell, messages)))
        for number, messages in enumerate(histories())
    ]
    assert_well_served(turns)
    for turn in turns:
        forwarded = turn.forwarded["messages"]
        assert forwarded[-4:] == turn.sent["messages"][-4:]
        calls = [call["id"] for message in forwarded for call in message.get("tool_calls", ())]
        assert calls == [message["tool_call_id"] for message in forwarded if message["role"] == "tool"]


def test_a_task_in_parts_keeps_them(send):
    parts = [
        {"type": "text", "text": "<system-reminder>\nToday is Monday.\n</system-reminder>"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "text", "text": TASK},
    ]
    task = compacted(send, opening=[SYSTEM, user(parts)]).forwarded["messages"][1]
    assert task["content"][:2] == parts[:2]
    assert task["content"][2]["text"].startswith(TASK)


def test_a_cache_marker_that_moves_to_the_newest_message(send):
    def marked(message):
        part = {"type": "text", "text": message["content"], "cache_control": {"type": "ephemeral"}}
        return message | {"content": [part]}

    turns = [send([*messages[:-1], marked(messages[-1])]) for messages in histories()]
    assert_well_served(turns)
    assert all(json.dumps(turn.forwarded).count("cache_control") == 1 for turn in turns)


def thinking(step):
    call, result = reading(step)
    return [call | {"reasoning_content": f"Part {step} may hold the second charge. " * 5}, result]


def test_reasoning_that_is_sent_back_reaches_the_model(send):
    turns = [send(messages) for messages in histories(step=thinking)]
    assert_well_served(turns)
    assert all(turn.forwarded["messages"][-2] == turn.sent["messages"][-2] for turn in turns)


def test_reasoning_that_is_dropped_later_keeps_the_plan_and_stays_dropped(send):
    before = compacted(send, step=thinking)
    *_, messages = histories(steps=len(before.sent["messages"]) // 2)
    after = send(messages)
    assert after.action == "reuse"
    assert "reasoning_content" not in json.dumps(after.forwarded)
    assert after.forwarded["messages"][1] == before.forwarded["messages"][1]


@pytest.mark.parametrize(
    "settings", [{"window": WINDOW, "threshold": THRESHOLD, "keep": KEEP, "steady_preamble": False}]
)
def test_a_nonce_in_the_system_prompt_keeps_the_plan(send):
    turns = []
    for nonce, (_, *history) in enumerate(histories()):
        system = SYSTEM | {"content": f"request={nonce:04}; {SYSTEM['content']}"}
        turns.append(send([system, *history]))
        assert turns[-1].forwarded["messages"].pop(0) == turns[-1].sent["messages"].pop(0)
    assert_well_served(turns)


def test_tools_that_come_and_go_keep_the_plan(send):
    before = compacted(send)
    after = send(before.sent["messages"], tools=[{"type": "function", "function": {"name": "search"}}])
    assert after.forwarded["messages"] == before.forwarded["messages"]


# Where the task is

OPENINGS = {
    "made-up pair": [user("Today is Monday. The folder is /srv/parcels."), assistant("Got it. Thanks!")],
    "demonstration": [user(f"Here is a demonstration of a solved task.\n{listing('shown', 20)}")],
    "worked example": [
        user("Change the greeting to be warmer"),
        assistant("This will do it:\n\ngreet.py\n```\nprint('Welcome')\n```"),
        user("That was another project. Forget its files."),
        assistant("Ok."),
    ],
}


@pytest.mark.parametrize("name", OPENINGS)
def test_the_task_may_follow_an_opening(send, name):
    opening = [SYSTEM, *OPENINGS[name]]
    turns = [send(messages) for messages in histories([*opening, user(TASK)])]
    assert_well_served(turns)
    forwarded = turns[-1].forwarded["messages"]
    assert forwarded[: len(opening)] == opening
    assert text_of(forwarded[len(opening)]).startswith(TASK)


def test_output_in_the_role_of_the_user_is_not_taken_for_a_request(send):
    request = user("Leave zone 3 as it is, whatever else you change.")

    def step(number):
        if number == 2:
            return [assistant("Shall I go on?"), request]
        output = f"<returncode>0</returncode>\n<output>\n{listing(f'part{number}')}\n</output>"
        return [assistant(f"Next file.\n\n```bash\ncat part{number}.py\n```"), user(output)]

    turns = [send(messages) for messages in histories(step=step)]
    assert_well_served(turns)
    roles = [message["role"] for message in turns[-1].forwarded["messages"]]
    assert all(one != other for one, other in pairwise(roles))
    assert any(text_of(each).startswith(request["content"]) for each in turns[-1].forwarded["messages"])


# Clients that alter their own history

REMINDER = "Remember to give each changed file in full."


def files(version):
    contents = (
        f"I have *added these files to the chat* for you.\n\ntariffs.py\n```\n{listing(version, 10)}\n```"
    )
    return [user(contents), assistant("Ok, I will change only those.")]


def exchange(step):
    return [
        assistant(f"Part {step} is sound:\n{listing(f'part{step}')}"),
        user(f"Now check part {step + 1}."),
    ]


def reminded_in_the_request(messages):
    return [*messages[:-1], user(f"{messages[-1]['content']}\n\n{REMINDER}")]


def reminded_by_the_system(messages):
    return [*messages, {"role": "system", "content": REMINDER}]


@pytest.mark.parametrize("remind", [reminded_in_the_request, reminded_by_the_system])
def test_a_reminder_that_is_taken_back_next_turn(send, remind):
    turns = [send(remind(messages)) for messages in histories(step=exchange)]
    assert_well_served(turns)
    assert all(prompt_of(turn.forwarded).count(REMINDER) == 1 for turn in turns)


@pytest.mark.parametrize(
    ("before", "after"),
    [(files("v1"), files("v2")), ([], files("v1")), (files("v1"), [])],
    ids=["edited", "added", "removed"],
)
def test_file_contents_before_the_history_may_change(send, before, after):
    for history in histories([user(TASK)], exchange, steps=14):
        earlier = send([SYSTEM, *before, *history])
    later = send([SYSTEM, *after, *history])
    assert later.action == "reuse"
    assert later.forwarded["messages"] == [SYSTEM, *after, *earlier.forwarded["messages"][1 + len(before) :]]


def with_moving_files(edit_every):
    """After each edit the files leave their place, and return just before the next request."""
    place = 0
    for number, history in enumerate(histories([user(TASK)], exchange, steps=30), 1):
        if number % edit_every == 0:
            place = len(history) - 1
        yield reminded_in_the_request([SYSTEM, *history[:place], *files(f"v{place:02}"), *history[place:]])


@pytest.mark.parametrize("edit_every", [1, 3, 4, 11])
def test_file_contents_that_move_down_the_history_stay_whole_and_keep_the_plan(send, edit_every):
    turns = [send(messages) for messages in with_moving_files(edit_every)]
    assert_well_served(turns)
    for turn in turns:
        [contents] = [message for message in turn.sent["messages"] if "tariffs.py" in message["content"]]
        assert any(each["content"].startswith(contents["content"]) for each in turn.forwarded["messages"])


def test_old_results_that_the_client_clears_keep_the_plan(send):
    *_, before = map(send, histories())
    cleared = [
        message | {"content": "[cleared]"} if message["role"] == "tool" and index < 10 else message
        for index, message in enumerate(before.sent["messages"])
    ]
    after = send(cleared)
    assert after.action == "reuse"
    assert after.forwarded["messages"][2:] == before.forwarded["messages"][2:]


def test_a_history_that_the_client_has_summarised_starts_afresh(send):
    messages = compacted(send).sent["messages"]
    summarised = [*messages[:2], assistant("Summary: nothing found so far."), user("Go on."), *messages[-2:]]
    assert send(summarised).forwarded["messages"] == summarised
