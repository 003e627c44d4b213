"""`hstar usage`, on a real store."""

import csv
import io
import json
import subprocess
import time
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from hstar.cli import main
from hstar.settings import Settings
from hstar.store.factory import open_store
from tests.support.ledger import row
from tests.support.processes import started
from tests.support.proxy import HSTAR

MARCH = datetime(2020, 3, 1, 12).timestamp()
ROWS = [
    row(time=MARCH, input_tokens=1000, cost=0.1, estimated_seconds_saved=-3.0, action="compact"),
    row(input_tokens=2000, cost=0.2, estimated_seconds_saved=93.0, task_type="coding"),
    row(workspace="ops", model_used="", model_requested="llama", outcome="refused"),
]


@pytest.fixture
def usage(tmp_path):
    def run(*arguments, rows=()):
        if rows:
            with closing(open_store(Settings(state_dir=tmp_path))) as store:
                store.add_rows(rows)
        return CliRunner().invoke(main, ["usage", "--state-dir", str(tmp_path), *arguments])

    return run


def test_the_table_labels_estimates_and_owns_up_to_gaps(usage):
    output = usage(rows=ROWS).stdout
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "dev qwen 2 1 3K 0.3000 1.5 min" in lines
    assert "ops llama 1 0 – – –" in lines
    assert "(estimate)" in output
    assert "1 of 3 turns had unknown cost" in output


def test_json_keeps_unknown_apart_from_zero(usage):
    groups = json.loads(usage("--json", "--by", "workspace", rows=ROWS).stdout)
    assert [(each["workspace"], each["cost"], each["fallbacks"]) for each in groups] == [
        ("dev", 0.3, 0),
        ("ops", None, 0),
    ]


@pytest.mark.parametrize(
    ("arguments", "turns"),
    [
        (["--since", "1h"], 2),
        (["--until", "2020-03-02"], 1),
        (["--since", "2020-03-01T12:00", "--until", "7d"], 1),
        (["--model", "llama"], 1),
        (["--model", "llama", "--model", "qwen", "--tenant", "acme"], 3),
        (["--workspace", "dev", "--task-type", "coding"], 1),
        (["--conversation", "absent"], 0),
    ],
)
def test_filters(usage, arguments, turns):
    assert len(json.loads(usage("--json", "--turns", *arguments, rows=ROWS).stdout)) == turns


def test_groups_by_local_day(usage):
    groups = json.loads(usage("--json", "--by", "day, task-type", "--by", "tenant", rows=ROWS[:2]).stdout)
    assert [(each["day"], each["task_type"], each["tenant"]) for each in groups] == [
        ("2020-03-01", "", "acme"),
        (time.strftime("%Y-%m-%d", time.localtime(ROWS[1].time)), "coding", "acme"),
    ]


@pytest.mark.parametrize("listing", [[], ["--turns"]])
@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", "  =1", "\t=1", "\r=1", "＝1", 'a",=1\n=2'])
def test_a_spreadsheet_finds_no_formula(usage, name, listing):
    output = usage("--csv", *listing, rows=[row(model_used=name, estimated_seconds_saved=-1.5)]).stdout
    [record] = csv.DictReader(io.StringIO(output))
    assert record["model_used" if listing else "model"][0] in "'\\a"
    assert (record["estimated_seconds_saved"], record["cost"]) == ("-1.5", "")


def test_a_name_neither_styles_the_table_nor_drives_the_terminal(usage):
    assert r"[/bold]:smile:\x1b[2J" in usage(rows=[row(model_used="[/bold]:smile:\x1b[2J")]).stdout


def test_a_reader_that_leaves_early_causes_no_noise(usage, tmp_path):
    usage(rows=ROWS)
    command = [*HSTAR, "usage", "--state-dir", tmp_path, "--turns", "--csv"]
    with started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_missing_ledger_is_named_and_not_created(usage, tmp_path):
    result = usage("--json")
    assert (result.exit_code, json.loads(result.stdout), list(tmp_path.iterdir())) == (0, [], [])
    assert str(tmp_path) in result.stderr


def test_a_corrupt_ledger_is_an_error_with_no_output(usage, tmp_path):
    (tmp_path / "hstar.db").write_text("junk" * 100)
    result = usage("--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "corrupt" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "yesterday"], "such as"),
        (["--by", "colour"], "'colour' is not one of"),
        (["--json", "--csv"], "not both"),
        (["--turns"], "needs --json or --csv"),
    ],
)
def test_wrong_options_are_explained(usage, arguments, message):
    result = usage(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
