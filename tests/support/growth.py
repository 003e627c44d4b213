"""Checks that the cost of some work grows no faster than its input."""

import gc
import time
import tracemalloc
from random import Random

TIMES_THE_INPUT = 10
MOST_TIMES_THE_CPU = 12
FLOOR_SECONDS = 0.002
"""Times below this are mostly the clock's and the processor cache's doing."""
ATTEMPTS = 12
BEYOND_NOISE = 3 * MOST_TIMES_THE_CPU


def _cpu_seconds(work, inputs):
    """Of this thread alone: other tests may have left theirs running."""
    gc.disable()  # a collection walks the whole heap of the test run
    try:
        started = time.thread_time()
        for each in inputs:
            work(each)
        return time.thread_time() - started
    finally:
        gc.enable()


def assert_linear(work, make, size):
    """`work(make(10 * size, rng))` takes at most twelve times the CPU of `work(make(size, rng))`.

    The large input is timed against ten small ones, straight after them, so that both run for as long and
    under the same load. One good attempt is enough: noise seldom hides a tenfold excess, and often makes a
    small one. Inputs are made afresh and untimed, each from its own seed, so `work` may change them. Choose
    a size that takes a millisecond or more.

    A near miss on every attempt is tried again at ten times the size. Outgrowing a processor cache that
    other processes share costs once, while work that grows too fast only gets worse.
    """
    ratio = _least_ratio(work, make, size)
    if MOST_TIMES_THE_CPU < ratio <= BEYOND_NOISE:
        ratio = _least_ratio(work, make, TIMES_THE_INPUT * size)
    assert ratio <= MOST_TIMES_THE_CPU, f"ten times the input took {ratio:.0f} times the CPU"


def _least_ratio(work, make, size):
    ratios = []
    for attempt in range(ATTEMPTS):
        seeds = [Random(f"{size} {attempt} {number}") for number in range(TIMES_THE_INPUT + 1)]
        small = _cpu_seconds(work, [make(size, rng) for rng in seeds[1:]])
        large = _cpu_seconds(work, [make(TIMES_THE_INPUT * size, seeds[0])])
        ratios.append(TIMES_THE_INPUT * large / max(small, FLOOR_SECONDS))
        if ratios[-1] <= MOST_TIMES_THE_CPU or (attempt > 1 and min(ratios) > BEYOND_NOISE):
            break
    return min(ratios)


def peak_bytes(work, *arguments):
    """The most that Python held at once for this call."""
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
