"""Timing and formatting for the benchmarks."""

import statistics
import time
import tracemalloc

THREADS = 2
# OpenBLAS threads spin for this long after a call, which would slow the other library's round.
BLAS_SPIN_SECONDS = 0.15


def measure_median_seconds(*calls, rounds=3, min_round_seconds=0.1, max_repeated_seconds=1):
    """Return each call's median time. Rounds are interleaved, so that load affects all calls.

    A call that takes over `max_repeated_seconds` is timed in the first round only.
    """
    for call in calls:
        call()
    timings = [[] for _ in calls]
    for _ in range(rounds):
        for call, call_timings in zip(calls, timings, strict=True):
            if call_timings and call_timings[0] > max_repeated_seconds:
                continue
            time.sleep(BLAS_SPIN_SECONDS)
            start_time = time.perf_counter()
            call_count = 0
            while (elapsed := time.perf_counter() - start_time) < min_round_seconds:
                call()
                call_count += 1
            call_timings.append(elapsed / call_count)
    return [statistics.median(call_timings) for call_timings in timings]


def time_once(call):
    """Return the seconds that one call takes, without a warm-up."""
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def measure_peak_mib(call):
    tracemalloc.start()
    call()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 2**20


def format_mean_and_range(values, spec):
    return f"{statistics.mean(values):{spec}} ({min(values):{spec}} to {max(values):{spec}})"
