"""hstar's estimate of what drafting gains, against a real llama-server with it on and off.

python -m tests.real.measure_drafting RECORDING[@FIRST:END]...

Each recording, or that slice of its messages, is replayed until the context is full, with every reply
forced by a grammar. The two servers take each turn one after the other, and the times are their CPU's. As
in use, the estimate has the texts, the counts of tokens, and the curves learned from the server that does
not draft.
"""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import clock_gettime

import httpx

from hstar.dialects.chat.family import read_message
from hstar.drafting.drafters import LLAMACPP_NGRAM
from hstar.drafting.lookup import as_written, drafts_for
from hstar.learning.curves import fit_speeds
from hstar.learning.samples import NO_DRAFTS, Drafts, Measurement, samples_of
from hstar.messages.items import Role
from hstar.recordings.load import Loader
from tests.support.real import forcing, llama_server

CONTEXT = 4500


@dataclass
class Server:
    http: httpx.Client
    pid: int

    def tokens(self, text):
        return self.http.post("/tokenize", json={"content": text}).json()["tokens"]

    def turn(self, prompt, reply):
        """The prompt goes by itself first, so that each phase has its own CPU time."""
        read, prefill = self._timed(prompt=prompt, n_predict=1)
        wrote, decode = self._timed(prompt=prompt, n_predict=len(reply), grammar=forcing(reply))
        assert wrote["tokens"] == reply
        drafts = Drafts(*(wrote["timings"].get(name, 0) for name in ("draft_n", "draft_n_accepted")))
        cached = read["timings"]["cache_n"]
        return Measurement(0, len(prompt), len(reply), cached, None, prefill, decode), drafts

    def _timed(self, **body):
        clock = ~self.pid << 3 | 2  # Linux's id for a process's CPU clock
        before = clock_gettime(clock)
        answer = self.http.post("/completion", json=body | {"temperature": 0, "return_tokens": True})
        return answer.raise_for_status().json(), clock_gettime(clock) - before


@contextmanager
def server(*flags):
    with (
        llama_server("smol", extra=["--cache-ram", 0, "--flash-attn", "off", *flags]) as url,
        httpx.Client(base_url=url, timeout=None, trust_env=False, headers={"Connection": "close"}) as http,
    ):
        newest = subprocess.check_output(["pgrep", "--newest", "--parent", str(os.getpid())])
        yield Server(http, int(newest))


def body_of(item):
    """In the manner of Qwen3-Coder's template."""
    calls = (
        f"\n\n<tool_call>\n<function={call.name}>\n"
        + "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in call.fields)
        + "</function>\n</tool_call>"
        for call in item.calls
    )
    return (f"<think>\n{item.reasoning}\n</think>\n" if item.reasoning else "") + item.text + "".join(calls)


def replay(items, plain, drafting):
    """For each reply: its measurement on both servers, the real drafts and the estimated ones."""
    prompt = []
    for position, item in enumerate(items):
        prompt += plain.tokens(f"<|im_start|>{item.role}\n")
        body = plain.tokens(body_of(item))
        if len(prompt) + len(body) > CONTEXT:
            return
        if item.role is Role.ASSISTANT and body:
            (off, _), (on, real) = plain.turn(prompt, body), drafting.turn(prompt, body)
            texts = (as_written(part, json_calls=False) for part in (items[:position], [item]))
            yield off, on, real, drafts_for(LLAMACPP_NGRAM, *texts, len(body))
        prompt += body + plain.tokens("<|im_end|>\n")


def report(name, turns):
    offs, ons, reals, estimates = zip(*turns, strict=True)
    speeds = fit_speeds([sample for seen in offs for sample in samples_of(seen)], cache_works=True)

    def predicted(drafts):
        pairs = zip(offs, drafts, strict=True)
        return sum(speeds.writing_seconds(off.prompt_tokens, off.output_tokens, each) for off, each in pairs)

    off, on = (sum(seen.decode_seconds for seen in arm) for arm in (offs, ons))
    plain = predicted([NO_DRAFTS] * len(offs))
    print(f"{name}: {len(offs)} replies, {sum(seen.output_tokens for seen in offs)} tokens")
    print(f"  real:      {Drafts(*map(sum, zip(*reals, strict=True)))}, {off:.1f} s to {on:.1f} s")
    print(f"  estimated: {Drafts(*map(sum, zip(*estimates, strict=True)))}")
    print(f"  speed-up:  {off / on:.3f} measured, {plain / predicted(estimates):.3f} estimated")
    stepping = predicted([Drafts(0, each.accepted) for each in reals]) * off / plain
    reading = sum(
        real.drafted * speeds.prefill.per_token(seen.prompt_tokens + seen.output_tokens / 2)
        for seen, real in zip(offs, reals, strict=True)
    )
    if reading:
        print(f"  a drafted token cost as much as {(on - stepping) / reading:.2f} prefilled ones")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        path, _, span = argument.partition("@")
        first, _, end = span.partition(":")
        messages = next(Loader().load(Path(path))).messages[int(first or 0) : int(end) if end else None]
        with server() as plain, server("--spec-type", "ngram-mod") as drafting:
            report(argument, list(replay([read_message(each, "") for each in messages], plain, drafting)))
