"""Who typed, as each client records it."""

import asyncio

import pytest

from hstar.evaluation.offline.arms import Whole
from hstar.evaluation.offline.replay import replay
from hstar.recordings.load import Loader
from hstar.simulator.machine import Machine
from tests.recordings.test_transcripts import ASK, FILES, as_lines, claude, said, text
from tests.support.commands import hstar

WORDS = "Never touch the API."


def recording_of(records):
    (recording,) = Loader().parse("", as_lines(records))
    return recording


def queued(**fields):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": WORDS} | fields}


@pytest.mark.parametrize("form", FILES)
def test_a_client_records_who_typed_and_a_saved_request_does_not(form):
    is_transcript = form in ("claude", "codex", "pi", "opencode")
    assert recording_of(FILES[form]).typed == ([ASK] if is_transcript else None)


@pytest.mark.parametrize(
    ("record", "typed"),
    [
        (claude(9, said("user", WORDS), origin={"kind": "human"}), [WORDS]),
        (claude(9, said("user", [text("<ide_selection>x</ide_selection>"), text(WORDS)])), [WORDS]),
        (
            claude(9, said("user", f"<command-name>/do</command-name><command-args>{WORDS}</command-args>")),
            [WORDS],
        ),
        (queued(commandMode="prompt"), [WORDS]),
        (queued(commandMode="task-notification"), []),
        (claude(9, said("user", WORDS), isMeta=True), []),
        (claude(9, said("user", WORDS), origin={"kind": "task-notification"}), []),
        (claude(9, said("user", f"Implement the following plan: {WORDS}"), planContent=WORDS), []),
        (claude(9, said("user", f"<local-command-stdout>{WORDS}</local-command-stdout>")), []),
        (claude(9, said("user", [text("[Request interrupted by user]")])), []),
    ],
)
def test_claude_code_marks_what_it_wrote_itself(record, typed):
    assert recording_of([*FILES["claude"], record]).typed == [ASK, *typed]


def test_nobody_types_to_a_subagent():
    spawned = {"type": "session_meta", "payload": {"source": {"subagent": "review"}}}
    assert recording_of([spawned, *FILES["codex"][1:]]).typed == []
    assert recording_of([claude(0, said("user", ASK), isSidechain=True)]).typed == []


def test_opencode_marks_its_own_parts():
    message = {"info": {"role": "user"}, "parts": [text(WORDS), text("Go on.") | {"synthetic": True}]}
    assert recording_of([{"messages": [message]}]).typed == [WORDS]


@pytest.mark.parametrize(
    ("words", "is_typed"), [(f"Observation:\n{WORDS}", True), ("The subagent found nothing.", False)]
)
def test_instructions_are_counted_by_the_record_where_hstar_would_judge_otherwise(words, is_typed):
    event = [{"type": "event_msg", "payload": {"type": "user_message", "message": words}}] * is_typed
    plain = [said("user", ASK), said("assistant", "Fixed."), said("user", words), said("assistant", "Yes.")]
    codex = [*FILES["codex"][:2], *event, *({"type": "response_item", "payload": each} for each in plain)]
    recorded, judged = (
        asyncio.run(replay(recording_of(records), Whole(), Machine().speeds)).tally.instructions
        for records in (codex, [plain])
    )
    assert (bool(recorded), bool(judged)) == (is_typed, not is_typed)


@pytest.mark.parametrize(("form", "judged"), [("codex", False), ("responses", True)])
def test_explain_says_where_it_had_to_judge(tmp_path, form, judged):
    (path := tmp_path / "talk.jsonl").write_bytes(as_lines(FILES[form]))
    assert ("no record of who typed" in hstar("explain", path, "--state-dir", tmp_path).stdout) is judged
