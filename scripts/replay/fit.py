"""Fit the weights by which a digest ranks lines and names, and write them to compaction/digest/weights.py.

Each conversation of the fit set is cut at regular points. A line or a name from before a cut is needed if the
agent writes it within a cycle's growth, before any result has shown it again. A turn that needs n of them
takes only one reread, so each counts as 1/√n of one. The fit is a logistic regression on that share.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import sqrt
from pathlib import Path

import click
import numpy as np
from corpus import clones_option, manifest_option, recordings

from hstar.compaction.digest import weights
from hstar.compaction.digest.passages import passages_of
from hstar.compaction.digest.relevance import SET_BY_JUDGEMENT, Signs, Survey
from hstar.evaluation.offline.meter import Reader
from hstar.messages.items import Item, Role
from hstar.messages.steps import end_of_task, layout_of, starts_step

FIRST_CUT_TOKENS = 20_000
CYCLE_TOKENS = 14_000
SAMPLED_SHARE = 0.05
"""Of what is never needed, which is nearly everything. Each row that is drawn stands for the rest."""
RIDGE = 1.0
NEWTON_STEPS = 12
KINDS = ("lines", "names")

Rows = dict[str, np.ndarray]
"""Columns: the signs, `need` and `count`."""


def cuts(items: Sequence[Item]) -> Iterator[int]:
    due = FIRST_CUT_TOKENS
    for index, item in enumerate(items):
        if due <= 0 and starts_step(items, index):
            yield index
            due = CYCLE_TOKENS
        due -= item.size


def keys_of(item: Item, kind: str) -> set[int | str]:
    return set(chain.from_iterable(getattr(passage, kind) for passage in passages_of(item)))


def needs(lost: set[int | str], later: Iterable[Item], kind: str) -> dict[int | str, float]:
    needed, lost, growth = {}, set(lost), 0
    for item in later:
        if growth > CYCLE_TOKENS:
            break
        keys = keys_of(item, kind) & lost
        if item.role is Role.ASSISTANT:
            needed |= {key: 1 / sqrt(len(keys)) for key in keys}
        lost -= keys
        growth += item.size
    return needed


def rows_at(items: Sequence[Item], cut: int, signs: Signs, kind: str, random: np.random.Generator) -> Rows:
    staying = [*items[: end_of_task(items)], *items[layout_of(items[:cut]).tail : cut]]
    lost = set(signs.keys).difference(*(keys_of(item, kind) for item in staying))
    needed = needs(lost, items[cut:], kind)
    need, is_lost = (
        np.array([needed.get(key, 0) for key in signs.keys]),
        np.array([key in lost for key in signs.keys]),
    )
    drawn = is_lost & ((need > 0) | (random.random(len(need)) < SAMPLED_SHARE))
    columns = signs.columns | {"need": need, "count": np.where(need > 0, 1, 1 / SAMPLED_SHARE)}
    return {name: column[drawn] for name, column in columns.items()}


def gather(conversations: Iterable[list[Item]]) -> dict[str, list[Rows]]:
    rows = {kind: [] for kind in KINDS}
    for items in conversations:
        random = np.random.default_rng(0)
        for cut in cuts(items):
            survey = Survey(items[:cut], end_of_task(items))
            for kind in KINDS:
                if (signs := getattr(survey, kind)()).keys:
                    rows[kind].append(rows_at(items, cut, signs, kind, random))
    return rows


def regress(rows: list[Rows]) -> dict[str, float]:
    """By Newton's method."""
    columns = {name: np.concatenate([each[name] for each in rows]) for name in rows[0]}
    need, count = columns.pop("need"), columns.pop("count")
    names = [name for name in columns if name not in SET_BY_JUDGEMENT]
    signs, fitted = np.column_stack([columns[name] for name in names]), np.zeros(len(names))
    for _ in range(NEWTON_STEPS):
        chance = 1 / (1 + np.exp(-signs @ fitted))
        slope = signs.T @ (count * (need - chance)) - RIDGE * fitted
        curvature = (signs.T * (count * chance * (1 - chance))) @ signs + RIDGE * np.eye(len(names))
        fitted += np.linalg.solve(curvature, slope)
    return dict(zip(names, fitted.tolist(), strict=True))


def as_module(fitted: dict[str, dict[str, float]]) -> str:
    lines = ['"""The log-odds that each sign adds. scripts/replay/fit.py writes this file."""']
    for kind, signs in fitted.items():
        lines += ["", f"{kind.upper()} = {{", *(f'    "{name}": {signs[name]:z.2f},' for name in signs), "}"]
    return "\n".join(lines) + "\n"


@click.command(help=__doc__)
@manifest_option
@clones_option
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=weights.__file__)
def main(manifest: Path, clones: str, out: Path) -> None:
    rows = gather(Reader().items(each.messages) for each in recordings(manifest, clones, "fit"))
    out.write_text(as_module({kind: regress(rows[kind]) for kind in KINDS}))
    click.echo(f"Fitted on {len(rows['lines']):,} cuts. Wrote {out}")


if __name__ == "__main__":
    main()
