from hstar.telemetry.drafting import drafting_in
from tests.support.ledger import row


def new(seconds=4.0, **fields):
    estimates = {"drafter": "ngram-mod", "draftable_tokens": 0, "plain_seconds": 4.0, "drafted_seconds": 4.0}
    return row(**{"output_tokens": 200, "decode_seconds": seconds} | estimates | fields)


def copy(seconds=4.0, **fields):
    return new(seconds, **{"draftable_tokens": 160, "drafted_seconds": 1.0} | fields)


def counted(seconds, accepted):
    return new(seconds, drafter=None, draft_tokens=200, accepted_tokens=accepted)


def test_a_gain_comes_with_the_flag_of_that_server_and_its_risks():
    told = drafting_in([new(), copy()] * 3)
    assert "40% of the model's tokens" in told.found
    assert "1.60 times as fast: 15.0 s instead of 24.0 s" in told.found
    assert "--spec-type ngram-mod" in told.change and "ngram-simple" in told.change
    change = drafting_in([copy(drafter="ngram")] * 3).change
    assert "--speculative-config" in change and "corrupt" in change


def test_nothing_is_advised_without_a_known_gain():
    assert drafting_in([]) is drafting_in([copy()]) is drafting_in([copy(drafter="newer")] * 9) is None
    assert drafting_in([new()] * 9).change == ""
    unlearned = drafting_in([copy(plain_seconds=None, drafted_seconds=None)] * 9)
    assert "80%" in unlearned.found and unlearned.change == ""


def test_counted_drafts_are_judged_from_the_first_one_on_and_at_the_pace_of_the_plain_replies():
    told = drafting_in([copy()] * 5 + [counted(2.0, 150), new(8.0)] * 3)
    assert "38% of the model's tokens came from drafts, and 75% of the drafted" in told.found
    assert "30.0 s instead of about 48.0 s: 1.60 times" in told.found
    assert told.change == ""


def test_drafts_that_slow_the_server_are_said_to():
    told = drafting_in([counted(6.0, 2), new()] * 3)
    assert "0.80 times as fast" in told.found and "without drafting" in told.change


def test_drafts_that_are_not_counted_show_in_the_times():
    told = drafting_in([new(), copy(1.0)] * 3)
    assert "seems to draft" in told.found and "1.60 times" in told.found and told.change == ""
    assert "could draft" in drafting_in([new(1.0), copy(1.0)] * 3).found  # the whole machine is faster
