"""Have a released hstar write the fixtures of this folder: python -m tests.released.record PYTHON

PYTHON has that release installed, with its redis extra. The fixtures of a release are never written again
by a later one: give a new release a folder of its own.
"""

import gzip
import json
import sys
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import orjson

from tests.dialects.wire import WIRES, steps
from tests.released import interface
from tests.released.scenario import FIXTURES, RULES, key_of, reports_of, serving
from tests.support.agent import TASK, Agent
from tests.support.redis_server import redis_server

STEPS = 14


def write_store(python, folder, **store):
    """Returns a last turn of each conversation, with the history that a restarted hstar forwarded for it."""
    turns = {}
    with serving(python, folder, threshold=5000, keep=3000, **store) as (hstar, _):
        cases = [("plain", name) for name in WIRES] + [(name, "chat") for name in RULES if name != "plain"]
        for seed, (workspace, name) in enumerate(cases):
            wire = WIRES[name]
            messages = wire.user(f"{TASK} Case {seed}.")
            for step in islice(steps(wire, Random(seed)), STEPS):
                hstar.http.post(
                    wire.dialect.route, json=wire.body(messages), headers=key_of(workspace)
                ).raise_for_status()
                messages = messages + step
            turns[f"{workspace} {name}"] = {
                "workspace": workspace,
                "route": wire.dialect.route,
                "body": wire.body(messages),
            }
    with serving(python, folder, threshold=100_000, **store) as (hstar, upstream):
        Agent(lines=80, headers=key_of("plain"), model="simulated").work(hstar, 24)
        for turn in turns.values():
            response = hstar.http.post(turn["route"], json=turn["body"], headers=key_of(turn["workspace"]))
            assert response.headers["x-hstar-action"] in ("reuse", "trim")
            sent = upstream.requests[-1]
            history = orjson.dumps(sent.body.get("messages") or sent.body["input"])
            assert history in sent.raw
            turn["forwarded"] = history.decode()
    return turns


def contents_of(client):
    """Each key's value, with bytes as Latin-1. Unlike a dump, this loads into any version of Redis."""
    readers = {
        b"string": lambda key: ["SET", key, client.get(key)],
        b"hash": lambda key: ["HSET", key, *(part for pair in client.hgetall(key).items() for part in pair)],
        b"zset": lambda key: [
            "ZADD",
            key,
            *(
                part
                for member, score in client.zrange(key, 0, -1, withscores=True)
                for part in (score, member)
            ),
        ],
    }
    commands = [readers[client.type(key)](key) for key in client.scan_iter()]
    commands += [["PEXPIRE", key, client.pttl(key)] for key in client.scan_iter() if client.pttl(key) > 0]
    return [
        [part.decode("latin-1") if isinstance(part, bytes) else str(part) for part in each]
        for each in commands
    ]


def save(name, data):
    (FIXTURES / name).write_bytes(gzip.compress(data, mtime=0))


def record(python):
    FIXTURES.mkdir(exist_ok=True)
    with TemporaryDirectory() as name:
        folder = Path(name)
        turns = write_store(python, folder)
        reports = {"sqlite": reports_of(python, "--state-dir", folder)}
        assert [path.name for path in folder.glob("hstar.db*")] == ["hstar.db"]
        save("hstar.db.gz", (folder / "hstar.db").read_bytes())
        with redis_server(folder) as redis:
            assert write_store(python, folder, store_url=redis.url) == turns
            reports["redis"] = reports_of(python, "--store-url", redis.url)
            save("redis.json.gz", json.dumps(contents_of(redis.client)).encode())
        save("expected.json.gz", json.dumps({"turns": turns, "reports": reports}).encode())
    with TemporaryDirectory() as name:
        names = {*interface.flags(python), *interface.settings(python), *interface.served(python, Path(name))}
        (FIXTURES / "interface.txt").write_text("".join(f"{name}\n" for name in sorted(names)))


if __name__ == "__main__":
    record(sys.argv[1])
