"""`hstar profiles`"""

from contextlib import closing
from dataclasses import asdict
from math import isinf

import click
import orjson
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hstar.cli._options import POLICY_SETTINGS, with_settings
from hstar.jsonio import Json
from hstar.learning.curves import Curve
from hstar.learning.evidence import Evidence, load_evidence
from hstar.learning.report import ProfileReport, by_bucket, report_on
from hstar.settings import Settings
from hstar.store.base import Store
from hstar.store.factory import open_store
from hstar.telemetry.display import printable


@click.command("profiles")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
@click.option("--reset", metavar="MODEL", help="Forget what was learned of a model, or of `all`.")
@with_settings("state_dir", "store_url", *POLICY_SETTINGS)
def command(settings: Settings, as_json: bool, reset: str | None) -> None:
    """Show the learned speed curves, and H* for each one's typical conversation."""
    with closing(open_store(settings)) as store:
        profiles = read_profiles(store)
        if reset is not None:
            _reset(store, profiles, reset)
            return
    reports = [report_on(each, each.speeds(), settings) for each in profiles.values() if each]
    if as_json:
        click.echo(orjson.dumps([_as_json(report) for report in reports], option=orjson.OPT_INDENT_2))
    elif reports:
        Console().print(_table(reports))
    else:
        click.echo("No profiles yet. Run `hstar serve` and send it some traffic.")


def read_profiles(store: Store) -> dict[str, Evidence | None]:
    """By key. One that cannot be read is None, and draws a warning."""
    profiles: dict[str, Evidence | None] = {}
    for key, data in store.profiles().items():
        try:
            profiles[key] = load_evidence(data)
        except ValueError as error:
            profiles[key] = None
            click.echo(
                f"Warning: {printable(f'{key}: {error}')}. `hstar profiles --reset all` removes it.", err=True
            )
    return profiles


def _reset(store: Store, profiles: dict[str, Evidence | None], model: str) -> None:
    models = {key: each.identity.model if each else key for key, each in profiles.items()}
    chosen = [key for key, name in models.items() if model in (name, "all")]
    if not chosen:
        raise click.ClickException(
            f"No profile is for {model!r}. There are: {printable(', '.join(models.values())) or 'none'}."
        )
    for key in chosen:
        store.delete_profile(key)
        click.echo(f"Reset {printable(models[key])}.")


def _as_json(report: ProfileReport) -> Json:
    speeds = report.speeds
    return asdict(report.identity) | {
        "observations": report.observations,
        "learned": report.learned,
        "threshold": report.targets.stated_threshold,
        "keep": report.targets.keep,
        "window": report.window,
        "prefill": _curve_json(speeds.prefill if speeds else None)
        | {"buckets": _buckets(report.prefill_points)},
        "decode": _curve_json(speeds.decode if speeds else None)
        | {"buckets": _buckets(report.decode_points)},
        "prefix_cache": speeds and speeds.prefix_cache,
        "rebuild_seconds": report.rebuild_seconds,
        "typical": asdict(report.typical),
    }


def _curve_json(curve: Curve | None) -> Json:
    """`k` is null for a flat curve."""
    if curve is None:
        return {"s0": None, "k": None}
    return {"s0": round(curve.line.s0, 2), "k": None if isinf(curve.line.k) else round(curve.line.k)}


def _buckets(points: list[tuple[float, float]]) -> list[Json]:
    return [
        {"depth": depth, "tokens_per_second": round(speed, 2)} for depth, speed in by_bucket(points).items()
    ]


def _table(reports: list[ProfileReport]) -> Table:
    caption = "Speed at depth c is S0 / (1 + c/K) tokens/s. H* and R are for the typical conversation."
    table = Table(caption=caption, box=None)
    table.add_column("Profile", overflow="fold")
    for heading in ("Turns", "Prefill\nS0 / K", "Decode\nS0 / K", "R", "H*"):
        table.add_column(heading, justify="right", no_wrap=True)
    for report in reports:
        identity, speeds, targets = report.identity, report.speeds, report.targets
        labels = filter(None, (identity.backend, identity.quantisation, identity.kv_cache, identity.hardware))
        threshold = f"{targets.threshold:,}" if targets.stated_threshold else "none"
        table.add_row(
            Text(f"{printable(identity.model)}\n{printable(', '.join(labels))}"),
            f"{report.observations:,}",
            _curve_text(speeds.prefill if speeds else None),
            _curve_text(speeds.decode if speeds else None),
            f"{targets.keep:,}",
            threshold if report.learned else f"{threshold}\nlearning, {report.progress:.0%}",
        )
    return table


def _curve_text(curve: Curve | None) -> str:
    if curve is None:
        return "-"
    return f"{curve.line.s0:,.0f} / " + ("flat" if isinf(curve.line.k) else f"{curve.line.k:,.0f}")
