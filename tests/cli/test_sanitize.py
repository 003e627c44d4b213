import gzip
import json
import os
import signal
import subprocess
import sys
from codecs import BOM_UTF8
from pathlib import Path

import psutil
import pytest

from hstar.cli import sanitize
from hstar.cli._pool import BYTES_ALONE, CHUNK_BYTES
from tests.support.processes import started

COMMAND = [sys.executable, "-m", "hstar", "sanitize"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def record(session_id, content="a\n\nb"):
    return json.dumps({"session_id": session_id, "messages": [{"role": "user", "content": content}]}).encode()


def run(data=b"", *arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], input=data, capture_output=True, check=False)


@pytest.fixture(scope="module")
def large():
    """Enough to be shared between processes, with one line longer than a chunk and no final newline."""
    lines = [record(number, "word\n\n" * 300) for number in range(1200)]
    lines[900] = record(900, "x" * 3 * CHUNK_BYTES)
    lines[1000] = b"oops"
    data = b"\n".join(lines)
    assert len(data) > 2 * BYTES_ALONE
    return data


def test_a_bad_line_passes_through_and_is_named():
    result = run(b"%s\n\n not \xff json\n%s" % (record(1), record(2)))
    first, bad, second = result.stdout.splitlines()
    assert (json.loads(first)["session_id"], bad, json.loads(second)["session_id"]) == (
        1,
        b" not \xff json",
        2,
    )
    assert result.stderr == b"Warning: stdin, line 3: not UTF-8; passed through unchanged\n"
    assert result.returncode == 0


def test_files_as_people_save_them_read_like_clean_input(tmp_path):
    (tmp_path / "a").write_bytes(BOM_UTF8 + record(1) + b"\r\n\r\n  \r\noops\r\n")
    (tmp_path / "empty").write_bytes(BOM_UTF8)
    result = run(record(2), tmp_path / "a", "-", tmp_path / "empty")
    assert result.stdout == run(b"\n".join([record(1), b"oops", record(2), b""])).stdout
    assert f"{tmp_path / 'a'}, line 4: not JSON" in result.stderr.decode()
    assert result.returncode == 0


@pytest.mark.parametrize("data", [b"", BOM_UTF8 + b"\r\n \n"])
def test_empty_input_exits_1(data):
    result = run(data)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"the input is empty" in result.stderr


def test_a_slow_record_draws_a_warning(monkeypatch):
    monkeypatch.setattr(sanitize, "monotonic", iter([0, 9, 20, 32]).__next__)
    output, report = sanitize.sanitize_chunk(record(1) + b"\n" + record(2))
    assert (report.warnings, output.count(b"\n")) == ([(2, "this record took 12 s")], 2)


def test_it_is_quiet_about_dubious_python_and_loads_no_server():
    data = record(1, "```python\nx = '\\d' if 1else 2\n```")
    strict = [sys.executable, "-W", "error", "-X", "importtime", *COMMAND[1:]]
    result = subprocess.run(strict, input=data, capture_output=True, check=True)
    assert json.loads(result.stdout)["ast_errors_detected"] == 0
    imported = {line.split("|")[2].strip() for line in result.stderr.decode().splitlines()}
    assert "orjson" in imported
    assert not imported & {"pydantic", "rich", "fastapi", "httpx"}


@pytest.mark.parametrize("jobs", [2, 5])
def test_several_processes_keep_the_order_and_the_line_numbers(large, jobs, tmp_path):
    alone = run(large, "--jobs", 1)
    assert alone.stdout.count(b"\n") == 1200
    piped = run(large, "--jobs", jobs)
    assert (piped.returncode, piped.stdout, piped.stderr) == (0, alone.stdout, alone.stderr)
    assert b"line 1001:" in piped.stderr
    (tmp_path / "log").write_bytes(large)
    assert run(b"", "--jobs", jobs, tmp_path / "log").stdout == alone.stdout


@pytest.mark.parametrize("wanted", [1, BYTES_ALONE + 2 * CHUNK_BYTES, BYTES_ALONE + 3 * CHUNK_BYTES])
def test_a_reader_that_leaves_ends_it_quietly(wanted, tmp_path):
    (tmp_path / "log").write_bytes((record(1, "x" * 9000) + b"\n") * 400)
    with started([*COMMAND, "--jobs", "2", tmp_path / "log"], **PIPES) as process:
        process.stdout.read(wanted)
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(COMMAND, input=record(1), stdout=full, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (1, b"Error: [Errno 28] No space left on device\n")


def test_records_come_out_as_they_go_in_and_a_dead_worker_is_an_error():
    line = record(1, "x" * 30_000) + b"\n"
    with started([*COMMAND, "--jobs", "2"], **PIPES) as process:
        for _ in range(BYTES_ALONE // len(line) + 5):
            process.stdin.write(line)
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["session_id"] == 1
        psutil.Process(process.pid).children()[-1].kill()
        _, errors = process.communicate(line * 5)
    assert (process.returncode, errors) == (1, b"Error: a worker process died\n")


def test_the_workers_end_with_a_command_that_is_killed():
    line = record(1, "x" * 30_000) + b"\n"
    with started([*COMMAND, "--jobs", "2"], **PIPES) as process:
        for _ in range(BYTES_ALONE // len(line) + 5):
            process.stdin.write(line)
            process.stdin.flush()
            process.stdout.readline()
        assert len(psutil.Process(process.pid).children()) >= 2
        process.kill()
        assert process.communicate(timeout=20) == (b"", b"")  # the output ends when nobody holds it open


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_ends_it_though_nobody_reads_its_output(jobs, tmp_path):
    (tmp_path / "log").write_bytes((record(1, "x" * 9000) + b"\n") * 800)
    # A shell's background job, as a test run may be, would hand down SIGINT ignored.
    heeded = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with started([*COMMAND, "--jobs", jobs, tmp_path / "log"], **PIPES, **heeded) as process:
        process.stdout.read(BYTES_ALONE + 3 * CHUNK_BYTES)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(20) != 0
        assert b"Traceback" not in process.stderr.read()


RECORDS = [json.loads(record(number)) for number in range(2)]
JSONL = "".join(json.dumps(each) + "\n" for each in RECORDS)
OTHER_FORMATS = {
    "utf-16": (JSONL.encode("utf-16"), b"UTF-16"),
    "utf-16 with no mark": (JSONL.encode("utf-16-be"), b"UTF-16"),
    "gzip": (gzip.compress(JSONL.encode(), mtime=0), b"compressed"),
    "carriage returns": (JSONL.replace("\n", "\r").encode(), b"CR alone"),
    "array": (json.dumps(RECORDS).encode(), b"JSON array"),
    "indented array": (BOM_UTF8 + json.dumps(RECORDS, indent=2).encode(), b"JSON array"),
    "indented record": (json.dumps(RECORDS[0], indent=2).encode(), b"indented JSON"),
}


@pytest.mark.parametrize(("data", "cause"), OTHER_FORMATS.values(), ids=OTHER_FORMATS)
def test_a_file_of_another_format_is_refused_with_the_cause(data, cause):
    result = run(data)
    assert (result.returncode, result.stdout) == (1, b"")
    assert cause in result.stderr
