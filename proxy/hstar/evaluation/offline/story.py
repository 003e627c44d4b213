"""Where hstar compacted in a replay, why there, and what stayed. Messages have the recording's numbers."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby

from hstar.compaction.render import appended
from hstar.compactor.compactor import Change
from hstar.conversation.decide import Assessment, decision_for
from hstar.conversation.prompt import Prompt
from hstar.evaluation.offline.arms import Hstar
from hstar.evaluation.offline.replay import Replayed
from hstar.learning.report import ProfileReport
from hstar.learning.threshold import rebuild_seconds
from hstar.messages.steps import end_of_task
from hstar.telemetry.display import plural

_WHY = {
    "learned": "H*: by the speed curves, compacting here finishes the work soonest.",
    "window": "the usable window: by the speed curves, compacting earlier would gain nothing.",
    "set": "the threshold that was set, or the usable window if that is less.",
}


async def story_of(hstar: Hstar, replayed: Replayed, profile: ProfileReport | None) -> list[str]:
    await hstar.fit(replayed.messages)  # a saved request has no reply yet, so the replay stopped short of it
    final, cuts, added = hstar.latest, hstar.compactions, replayed.added
    last = cuts[-1] if cuts else await hstar.compactor.carry_out(decision_for("threshold", final), final)

    numbers, items = _numbers(final.prompt, added), final.prompt.transcript.items
    reread = sum(item.size for index, item in enumerate(items) if index not in numbers)
    original = final.calibration.tokens(final.prompt.original_size - reread)
    lines = [
        f"{_messages(final.prompt, added):,} messages, about {original:,} tokens. All sizes are estimates."
    ]
    lines += [*_why(cuts[0].before if cuts else final, profile), "\nWhere"]
    for cut in cuts:
        sizes = f"{cut.before.tokens:,} -> {cut.after.tokens:,} tokens"
        lines.append(f"  after message {_messages(cut.before.prompt, added):,}: {sizes} ({cut.reason})")
    if not cuts:
        lines.append("  Nowhere yet." + (" Below is what a compaction would do now." if last else ""))
    if rereads := replayed.tally.rereads:
        lines.append(
            f"  These sizes and the digest include {plural(rereads, 'reread')} that the replay added."
        )
    return [*lines, *_outcome(last, added)] if last else lines


def _why(assessment: Assessment, profile: ProfileReport | None) -> Iterator[str]:
    targets, cycle, room = assessment.targets, assessment.targets.cycle, assessment.context
    yield "\nWhy"
    yield f"  The threshold is {targets.threshold:,} tokens. That is {_WHY[targets.reason]}"
    yield f"  A compaction keeps {targets.keep:,} tokens, of which the head is about {cycle.head:,}."
    yield f"  The window is {room.window:,} tokens, of which {room.usable:,} are usable. --window changes it."
    if profile and (speeds := profile.speeds):
        rebuild = cycle.rebuild_share * rebuild_seconds(speeds, cycle.head, cycle.kept)
        yield f"  Profile {profile.identity.model}: a compaction costs {rebuild + cycle.other_seconds:.1f} s."
        for name, curve in (("Prefill", speeds.prefill), ("Decode", speeds.decode)):
            if curve:
                after, before = (1 / curve.per_token(depth) for depth in (targets.keep, targets.threshold))
                yield f"  {name} runs at {before:,.0f} tokens/s before it, and {after:,.0f} after."


def _outcome(cut: Change, added: list[int]) -> Iterator[str]:
    prompt, scaled = cut.after.prompt, cut.after.calibration.scaled
    transcript, kept, numbers = prompt.transcript, dict(prompt.kept()), _numbers(prompt, added)
    items, task_end = transcript.items, end_of_task(transcript.items)

    def fate(index: int) -> str:
        if index < task_end:
            return "stay: the head"
        if index not in kept:
            return "go"
        return "stay whole" if kept[index].size >= items[index].size else "stay, shortened"

    yield "\nWhat stays and what goes, at the last of them"
    yield f"  {'system, tools':>15}  stay: the head  {scaled(transcript.preamble.size):>9,} tokens"
    for name, run in groupby(numbers, key=fate):
        indices = list(run)
        first, last = numbers[indices[0]], numbers[indices[-1]]
        size = scaled(sum(items[index].size for index in indices))
        yield f"  {f'{first}-{last}' if last > first else first:>15}  {name:<15} {size:>9,} tokens"
    if prompt.plan:
        for host, text in (appended(prompt.plan, items) or {0: "None is needed."}).items():
            yield f"\nThe digest, added to {'the task' if host < task_end else 'the latest request'}"
            yield text.strip()


def _numbers(prompt: Prompt, added: list[int]) -> dict[int, int]:
    """For each item that is the recording's own, the number of its message."""
    offset = len(prompt.transcript.preamble.messages)
    positions = enumerate(offset + source for source in prompt.transcript.sources)
    return {index: at + 1 - bisect_left(added, at) for index, at in positions if at not in added}


def _messages(prompt: Prompt, added: list[int]) -> int:
    sent = len(prompt.transcript.preamble.messages) + len(prompt.transcript.messages)
    return sent - bisect_left(added, sent)
