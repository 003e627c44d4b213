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


def _cpu_seconds(work, inputs):
    gc.disable()  # a collection walks the whole heap of the test run
    try:
        started = time.process_time()
        for each in inputs:
            work(each)
        return time.process_time() - started
    finally:
        gc.enable()


def assert_linear(work, make, size):
    """`work(make(10 * size, rng))` takes at most twelve times the CPU of `work(make(size, rng))`.

    The large input is timed against ten small ones, straight after them, so that both run for as long and
    under the same load. One good attempt is enough: noise seldom hides a tenfold excess, and often makes a
    small one. Inputs are made afresh and untimed, each from its own seed, so `work` may change them. Choose
    a size that takes a millisecond or more.
    """
    ratios = []
    for attempt in range(ATTEMPTS):
        seeds = [Random(f"{attempt} {number}") for number in range(TIMES_THE_INPUT + 1)]
        small = _cpu_seconds(work, [make(size, rng) for rng in seeds[1:]])
        large = _cpu_seconds(work, [make(TIMES_THE_INPUT * size, seeds[0])])
        ratios.append(TIMES_THE_INPUT * large / max(small, FLOOR_SECONDS))
        if ratios[-1] <= MOST_TIMES_THE_CPU:
            return
        if attempt and min(ratios) > 3 * MOST_TIMES_THE_CPU:
            break
    raise AssertionError(f"ten times the input took {min(ratios):.0f} times the CPU")


def peak_bytes(work, *arguments):
    """The most that Python held at once for this call."""
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
