"""What `bench` and `eval` share: finding the model, and writing the results."""

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import click
import orjson
from rich.console import Console, RenderableType

from hstar.evaluation.target import Target, find_target
from hstar.jsonio import Json, loads
from hstar.settings import Settings
from hstar.telemetry.display import printable
from hstar.upstream.probe import Unreachable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

POSITIVE = click.IntRange(min=1)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _json_object(text: str) -> Json:
    if not isinstance(value := loads(text), dict):
        raise ValueError('give a JSON object, such as {"seed": 1}')
    return value


extra_body_option = click.option(
    "--extra-body", type=_json_object, metavar="JSON", help="Fields to add to every request."
)


async def served_model(settings: Settings, model: str | None, advice: str) -> Target:
    """`advice` is for when no server answers."""
    try:
        target = await find_target(settings, model or settings.default_model)
    except Unreachable as error:
        raise click.ClickException(f"{printable(str(error))}. {advice}") from None
    if not target.info.known:
        raise click.ClickException(f"{target.upstream.url} has no model {target.model!r}. Give --model.")
    return target


def check_folder(out: Path) -> None:
    """Fail now rather than after hours of measuring. Raises OSError."""
    out.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out).close()
    if not find_spec("matplotlib"):
        click.echo("There will be no plot: that needs hstar's [plot] extra, which adds matplotlib.", err=True)


def publish(
    text: Iterable[RenderableType], numbers: Json, draw: Callable[["Figure"], None] | None, stem: Path
) -> None:
    console = Console()
    for part in text:
        console.print(part)
    (path := stem.with_suffix(".json")).write_bytes(orjson.dumps(numbers, option=orjson.OPT_INDENT_2) + b"\n")
    click.echo(f"Wrote {path}")
    if draw and find_spec("matplotlib"):
        from matplotlib.figure import Figure

        draw(figure := Figure(layout="constrained"))
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path := stem.with_suffix(".png"), dpi=130)
        click.echo(f"Wrote {path}")
