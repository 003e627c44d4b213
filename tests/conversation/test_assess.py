from dataclasses import replace

from hstar.conversation.assess import Conditions, assess
from hstar.settings import Tuning
from tests.support.conversations import FRESH, compacted, measured, prompt_after

PROMPT = prompt_after(12)
AUTO = Conditions(Tuning(), window=32_768, speeds=None)


def test_targets_are_held_while_the_conversation_only_grows():
    state, first = assess(FRESH.took_turn(PROMPT, measured(7000)), PROMPT, AUTO)
    longer = prompt_after(13)
    assert assess(state.took_turn(longer, measured(7600)), longer, AUTO)[1].targets is first.targets


def test_targets_are_chosen_again_after_a_compaction_or_for_another_window():
    state, first = assess(FRESH, PROMPT, AUTO)
    assert assess(state, compacted(PROMPT), AUTO)[1].targets is not first.targets
    assert assess(state, PROMPT, replace(AUTO, window=16_384))[1].targets.threshold < first.targets.threshold


def test_a_client_that_lowers_its_cap_gains_no_room():
    state, first = assess(FRESH, PROMPT, replace(AUTO, output_cap=3000))
    _, second = assess(state, PROMPT, replace(AUTO, output_cap=100))
    assert first.context.usable == second.context.usable == 32_768 - 3000


def test_long_replies_are_left_room():
    state = FRESH.took_turn(PROMPT, measured(7000, output_tokens=6000))
    assert assess(state, PROMPT, AUTO)[1].context.usable == 32_768 - 6144


def test_a_guessed_window_counts_only_while_none_is_known():
    state = replace(FRESH, guessed_window=9000)
    windows = [
        assess(state, PROMPT, replace(AUTO, window=known))[1].context.window for known in (None, 20_000)
    ]
    assert windows == [9000, 20_000]


def test_no_room_is_left_for_a_summary_that_shadow_mode_will_not_ask_for():
    tunings = [Tuning(summarize=True, summary_tokens=300, shadow=shadow) for shadow in (False, True)]
    assert [Conditions(tuning, None, None).summary_tokens for tuning in tunings] == [300, 0]
