from tests.support.digests import digest_of, story
from tests.support.histories import assistant, tool_step, user

REPORT = "Done! Updated:\n\n- `db.py` now retries twice.\n- `api.py` returns 409.\n\nThe flaky test remains."


def conclusions(*steps):
    return story(digest_of(*steps))


def test_a_report_keeps_its_content():
    assert f"[#1 you said]\n{REPORT}" in conclusions(assistant(REPORT), user("Thanks, now the next thing."))


def test_a_long_report_is_cut_between_paragraphs_and_never_after_a_lead_in():
    report = f"The cause was a stale lock.\n\nThese changed:\n\n{'endless' * 900}"
    assert "The cause was a stale lock.\n…\n\n[#2" in conclusions(assistant(report), user("Thanks, next."))


def test_a_report_made_through_a_tool_is_kept():
    assert REPORT in conclusions(*tool_step("attempt_completion", {"result": REPORT}, "ok"))


def test_a_dead_end_is_kept_with_what_was_tried():
    remark = "That did not help, since the lock is held by the parent."
    steps = [
        *tool_step("bash", {"command": "rm app.lock"}, "busy"),
        *tool_step("bash", {"command": "ps"}, "1 init", text=f"Let me look.\n\n{remark}"),
    ]
    assert f"[#3 you said, after bash command: rm app.lock]\n{remark}" in conclusions(*steps)


def test_a_subagents_findings_are_kept_as_its_result():
    findings = "The token is refreshed in two places.\n\nOnly one of them takes the lock."
    said = conclusions(*tool_step("Task", {"description": "Trace the token"}, findings))
    assert f"[#2 tool result of Task description: Trace the token]\n{findings}" in said


def test_nothing_is_said_twice_and_a_bare_acknowledgement_is_left_out():
    remark = "That did not work, so the mirror is ruled out."
    steps = [
        *tool_step("bash", {"command": "fetch"}, "error"),
        assistant(remark),
        user("Thanks, next thing."),
    ]
    said = conclusions(*steps, assistant("Noted."), user("And another thing."))
    assert said.count(remark) == 1 and "Noted." not in said
