#!/usr/bin/env python3
"""Time `hstar sanitize` against plain loops, and measure its memory at ten times the input.

`plain` does the same job the obvious way, line by line, and its output must equal the command's.
`bare` only parses each record, splits each message into lines and writes the record again.
`Pool.imap` is the command with the standard library's pool in place of its own.
Only the commands are charged for starting Python.

The input is seeded: wrapped paragraphs, lists, inline code and fenced blocks. No two Python blocks
are the same, and one in ten is broken.
"""

import ast
import filecmp
import os
import random
import subprocess
import sys
import tempfile
import textwrap
import time
from itertools import product
from pathlib import Path

import click
import numpy as np
import orjson
import psutil

COMMAND = [sys.executable, "-m", "hstar", "sanitize"]
WITH_IMAP = """
import multiprocessing, threading
from hstar.cli import _pool, sanitize

def share(chunks, work, write, jobs):
    room = threading.Semaphore(jobs * _pool.SLOTS_PER_JOB)  # or imap would read the whole input ahead
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        for result in pool.imap(work, (chunk for chunk in chunks if room.acquire())):
            write(*result)
            room.release()

_pool._share = share
sanitize.command()
"""
IMAP_COMMAND = [sys.executable, "-c", WITH_IMAP]
MESSAGES = 10
MESSAGE_CHARS = 1500
WORDS = (
    "the a of to and in that it is for with when we you this should now then because before after "
    "test file function error value request cache server config returns calls reads fails change "
    "module version output missing second already instead handler timeout directory"
)
CODE = """\
def {0}_{n}(items, limit={n}){colon}
    total = 0

    for item in items:
        if item.{1}_size > limit:
            total += item.weight * 2
    return total"""


def plain_text(text):
    kept, block, language, errors = [], None, "", 0
    for line in text.split("\n"):
        stripped = line.strip()
        if block is None:
            if stripped:
                kept.append(line)
            if stripped.startswith("```"):
                block, language = [], stripped[3:]
        elif stripped == "```":
            if language == "python":
                try:
                    ast.parse("\n".join(block))
                except SyntaxError as error:
                    kept.append(f"# [Sanitizer Warning: SyntaxError at line {error.lineno}: {error.msg}]")
                    errors += 1
            kept += [*block, line]
            block = None
        else:
            block.append(line)
    return "\n".join(kept + (block or [])), errors


def plain(record):
    messages = record.pop("messages")
    before = after = errors = 0
    for index, message in enumerate(messages):
        before += len(message["content"].encode()) // 3
        text, failures = plain_text(message["content"])
        if 2 <= index < len(messages) - 3 and len(text) > 500:
            cut = max(len(text), len(message["content"])) - 500
            short = f"{text[:300]}\n[... {cut} characters cut ...]\n{text[-200:]}"
            text = short if len(short) < len(text) else text
        message["content"], message["token_count"] = text, len(text.encode()) // 3
        after += message["token_count"]
        errors += failures
    return record | {
        "compressed_messages": messages,
        "original_token_count": before,
        "compressed_token_count": after,
        "compression_ratio": round(after / before, 2),
        "ast_errors_detected": errors,
        "engine_used": "python",
    }


def bare(record):
    for message in record["messages"]:
        message["content"].split("\n")
    return record


def run_loop(step, source, target):
    with source.open("rb", buffering=1 << 18) as lines, target.open("wb", buffering=1 << 18) as output:
        for line in lines:
            output.write(orjson.dumps(step(orjson.loads(line))) + b"\n")


def run_command(command, source, target):
    with source.open("rb") as lines, target.open("wb") as output:
        subprocess.run(command, stdin=lines, stdout=output, check=True)


def paragraph(rng):
    words = rng.choices(WORDS.split(), k=rng.randint(12, 60))
    if rng.random() < 0.1:
        words[3] = f"`{words[3]}()`"
    if rng.random() < 0.2:
        return "\n".join(f"- {line}" for line in textwrap.wrap(" ".join(words), 50))
    return textwrap.fill(" ".join(words).capitalize() + ".", 80)


def content(rng, paragraphs, python_share):
    parts = rng.choices(paragraphs, k=30)
    if rng.random() < python_share:
        colon = "" if rng.random() < 0.1 else ":"
        code = CODE.format(*rng.sample(WORDS.split(), 2), n=rng.randrange(10**6), colon=colon)
        parts.insert(rng.randint(0, 2), f"```python\n{code}\n```")
    return "\n\n".join(parts)[: MESSAGE_CHARS - 1] + "."


def write_input(path, records, python_share):
    rng = random.Random(0)
    paragraphs = [paragraph(rng) for _ in range(2000)]
    with path.open("wb") as output:
        for number in range(records):
            messages = [
                {"role": role, "content": content(rng, paragraphs, python_share)}
                for role in ("user", "assistant") * (MESSAGES // 2)
            ]
            output.write(orjson.dumps({"session_id": f"s{number}", "messages": messages}) + b"\n")


def timed(run, *arguments):
    """Seconds on the clock, and of CPU in every process."""
    started, cpu = time.perf_counter(), sum(os.times()[:4])
    run(*arguments)
    return time.perf_counter() - started, sum(os.times()[:4]) - cpu


def peak_memory(program, source, copies):
    """In MB, sampled as the input is fed: the largest process, and all with shared pages counted once."""
    largest = together = 0
    with psutil.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as command:
        for _ in range(copies):
            with source.open("rb") as lines:
                while block := lines.read(1 << 23):
                    command.stdin.write(block)
                    usage = [process.memory_full_info() for process in (command, *command.children())]
                    largest = max(largest, *(each.rss for each in usage))
                    together = max(together, usage[0].rss + sum(each.uss for each in usage[1:]))
    return largest / 1e6, together / 1e6


@click.command(help=__doc__)
@click.option("--records", default=10_000, show_default=True)
@click.option("--python-share", default=0.1, show_default=True, help="Of messages, those with a block.")
@click.option("--rounds", default=5, show_default=True, help="The quickest round of each is reported.")
def main(records, python_share, rounds):
    contenders = {
        "plain": (run_loop, plain),
        "bare": (run_loop, bare),
        "hstar sanitize": (run_command, COMMAND),
        "Pool.imap": (run_command, IMAP_COMMAND),
        "hstar sanitize --jobs 1": (run_command, [*COMMAND, "--jobs", "1"]),
    }
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        source = folder / "input"
        write_input(source, records, python_share)
        print(f"{records:,} records, {source.stat().st_size / 1e6:.0f} MB, {os.cpu_count()} cores")
        for name in ("plain", "hstar sanitize"):
            timed(*contenders[name], source, folder / name)
        if not filecmp.cmp(folder / "plain", folder / "hstar sanitize", shallow=False):
            raise click.ClickException("the plain loop and the command disagree")
        timings = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, contender in contenders.items():
                timings[name].append(timed(*contender, source, Path(os.devnull)))
        plain_seconds, _ = min(timings["plain"])
        for name in contenders:
            seconds, cpu = min(timings[name])
            print(f"{name:24} {seconds:5.2f} s  {cpu:5.2f} s of CPU  {plain_seconds / seconds:.2f}x plain")
        # On a busy machine, only the runs of one round can be compared.
        rivals = zip(timings["Pool.imap"], timings["hstar sanitize"], strict=True)
        clock, cpu = np.median([np.divide(*pair) for pair in rivals], axis=0)
        print(
            f"Pool.imap against the command, median of the rounds: {clock:.2f}x the time, {cpu:.2f}x the CPU"
        )
        for name, copies in product(("hstar sanitize", "Pool.imap"), (1, 10)):
            largest, together = peak_memory(contenders[name][1], source, copies)
            print(
                f"{name:16} {copies:2}x the input: {together:.0f} MB in all, {largest:.0f} MB in one process"
            )


if __name__ == "__main__":
    main()
