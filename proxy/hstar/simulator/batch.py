"""A server that works on several requests at once, as vLLM does, on a clock of its own.

Each step reads a chunk of the oldest waiting prompts and writes one token of every reply. The model's
weights are read once for all the replies, but each reply's context is read for it alone.
"""

from dataclasses import dataclass

from hstar.simulator.machine import Machine

CHUNK_TOKENS = 2048


@dataclass(eq=False)
class Job:
    position: int
    """Tokens that are in the cache."""
    prompt_tokens: int
    output_tokens: int
    written: int = 0

    @property
    def done(self) -> bool:
        return self.written >= self.output_tokens


class Batch:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.jobs: list[Job] = []
        """In order of arrival. Those past the machine's slots wait."""
        self.busy_seconds = 0.0

    def step(self) -> float:
        """Do one step, and return how long it takes."""
        machine, running = self._machine, self.jobs[: self._machine.slots]
        contexts = [job.position + job.written for job in running if job.written]
        seconds = (1 + sum(contexts) / machine.decode_k) / machine.decode_s0 if contexts else 0.0
        room = CHUNK_TOKENS
        for job in running:
            read = min(room, job.prompt_tokens - job.position)
            seconds += machine.prefill_seconds(job.position, job.position + read)
            job.position, room = job.position + read, room - read
            job.written += job.position == job.prompt_tokens
        self.jobs = [job for job in self.jobs if not job.done]
        self.busy_seconds += seconds
        return seconds
