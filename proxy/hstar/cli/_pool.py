"""Filter a stream of lines with a pool of processes, keeping its order.

`multiprocessing.Pool.imap` pickles every byte through its pipes, and takes half as much CPU again as this.
Here a chunk, and then its output, lie in a slot of shared memory, and only their lengths are sent.
"""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from itertools import cycle
from mmap import mmap
from threading import Thread
from typing import TypeVar

CHUNK_BYTES = 1 << 19
SLOT_BYTES = 2 * CHUNK_BYTES
BYTES_ALONE = 1 << 20
"""A shorter input is done before other processes could help."""
SLOTS_PER_JOB = 3
"""One being worked on, one waiting and one being written. Reading no further ahead keeps memory flat."""

Report = TypeVar("Report")
Work = Callable[[bytes], tuple[bytes, Report]]
Write = Callable[[bytes, Report], None]
Parcel = int | bytes
"""The length of what is in a slot, or else data that was too long for one."""

_worker_slots: list[mmap] = []


def whole_lines(source: BufferedIOBase) -> Iterator[bytes]:
    """Chunks that end where a line does. `read1` never waits for a slow writer to fill one."""
    pieces: list[bytes | memoryview] = []
    while data := source.read1(CHUNK_BYTES):
        if end := data.rfind(b"\n") + 1:
            lines, pieces = b"".join([*pieces, memoryview(data)[:end]]), [data[end:]]
            yield lines
        else:
            pieces.append(data)
    lines, pieces = b"".join(pieces), []
    yield lines


def filter_in_order(chunks: Iterator[bytes], work: Work[Report], write: Write[Report], jobs: int) -> None:
    """Raises ChildProcessError if a worker dies."""
    done = 0
    for chunk in chunks:
        write(*work(chunk))
        done += len(chunk)
        if done > BYTES_ALONE and jobs > 1 and hasattr(os, "fork"):
            _share(chunks, work, write, jobs)


def _share(chunks: Iterator[bytes], work: Work[Report], write: Write[Report], jobs: int) -> None:
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing import get_context

    # Ctrl-C ends every process at once. As an exception it would wait for a writer that nobody reads.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # glibc keeps freed memory only up to twice the largest block that it has seen freed. Without one larger
    # than a chunk's needs, it gives the pages back after every chunk, which costs a sixth more CPU.
    bytes(4 * SLOT_BYTES)
    slots = [mmap(-1, SLOT_BYTES) for _ in range(jobs * SLOTS_PER_JOB)]
    writes: deque[Future[None]] = deque()

    def write_after(previous: Future[None] | None, slot: int, job: Future[tuple[Parcel, Report]]) -> None:
        if previous:
            previous.result()  # after a failure, write nothing more
        output, report = job.result()
        write(_unpack(slots[slot], output), report)

    try:
        with (
            ProcessPoolExecutor(jobs, get_context("fork"), _start_worker, (slots,)) as pool,
            ThreadPoolExecutor(1) as writer,  # so that results come out while this thread waits for input
        ):
            for slot, chunk in zip(cycle(range(len(slots))), chunks):
                if len(writes) == len(slots):
                    writes.popleft().result()
                job = pool.submit(_work_in_slot, work, slot, _pack(slots[slot], chunk))
                writes.append(writer.submit(write_after, writes[-1] if writes else None, slot, job))
            for written in writes:
                written.result()
    except BrokenExecutor:
        raise ChildProcessError("a worker process died") from None


def _start_worker(slots: list[mmap]) -> None:
    _worker_slots[:] = slots
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would outlive a parent that is killed, and keep its output open."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _work_in_slot(work: Work[Report], slot: int, chunk: Parcel) -> tuple[Parcel, Report]:
    output, report = work(_unpack(_worker_slots[slot], chunk))
    return _pack(_worker_slots[slot], output), report


def _pack(slot: mmap, data: bytes) -> Parcel:
    if len(data) > len(slot):
        return data
    slot[: len(data)] = data
    return len(data)


def _unpack(slot: mmap, parcel: Parcel) -> bytes:
    return slot[:parcel] if isinstance(parcel, int) else parcel
