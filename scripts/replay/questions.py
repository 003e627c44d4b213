"""How often does the evidence for a question about a long chat reach the model?

FILES are conversations in the format of LoCoMo or REALTALK. The first speaker is the user and the other the
assistant. Each chat goes through hstar's compactor turn by turn, and then each question is asked once, at its
end. A question counts if every turn that the data set gives as its evidence is in the prompt, whole.
"""

import asyncio
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import click
import orjson

from hstar.conversation.assess import Conditions
from hstar.evaluation.offline.arms import Hstar
from hstar.jsonio import Json
from hstar.learning.workload import WorkloadStats
from hstar.settings import Tuning

MOST_EVIDENCE = 2


def turns_of(chat: Json) -> list[Json]:
    sessions = (turns for name, turns in chat.items() if re.fullmatch(r"session_\d+", name))
    turns = (turn for turns in sessions for turn in turns)
    return [turn | {"text": (turn.get("text") or turn.get("clean_text") or "").strip()} for turn in turns]


def messages_of(turns: list[Json], named: bool) -> Iterator[Json]:
    for speaker, run in groupby(turns, key=lambda turn: turn["speaker"]):
        said = f"{speaker}: " * named + "\n".join(turn["text"] for turn in run)
        yield {"role": "user" if speaker == turns[0]["speaker"] else "assistant", "content": said}


async def reached(chat: Json, window: int, category: int | None, named: bool) -> list[bool]:
    turns = turns_of(chat)
    texts, history = {turn["dia_id"]: turn["text"] for turn in turns}, list(messages_of(turns, named))
    if history[-1]["role"] == "user":
        history.append({"role": "assistant", "content": "I see."})
    arm = Hstar.starting(Conditions(Tuning(), window, None), WorkloadStats(), None)
    for end in range(1, len(history), 2):
        await arm.fit(history[:end])
    found = []
    for asked in chat["qa"]:
        evidence = [texts.get(each) for each in asked["evidence"]]
        if category in (None, asked["category"]) and all(evidence) and 0 < len(evidence) <= MOST_EVIDENCE:
            prompt = await arm.fork().fit([*history, {"role": "user", "content": asked["question"]}])
            shown = "\n".join(message["content"] for message in prompt)
            found.append(all(each in shown for each in evidence))
    return found


@click.command(help=__doc__)
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--window", default=8192, show_default=True)
@click.option("--category", type=int, help="Only these questions. LoCoMo's single-hop ones are 4.")
@click.option("--named/--unnamed", default=True, help="Whether each message opens with its speaker's name.")
def main(files: list[Path], window: int, category: int | None, named: bool) -> None:
    chats = (orjson.loads(file.read_bytes()) for file in files)
    found = [each for chat in chats for each in asyncio.run(reached(chat, window, category, named))]
    click.echo(f"{sum(found)} of {len(found)}: {sum(found) / len(found):.1%}")


if __name__ == "__main__":
    main()
