import statistics
import time


def show(name, values, unit, digits=1):
    low, middle, high = (f"{value:.{digits}f}" for value in (min(values), statistics.median(values), max(values)))
    print(f"{name:<58}{middle:>8} {unit:<4} ({low} to {high}, n={len(values)})", flush=True)


def cpu_seconds(pid):
    """Of all the process's threads, to the nanosecond."""
    return time.clock_gettime((~pid << 3) | 2)


def percent_of_a_core(pid, during):
    began, used = time.monotonic(), cpu_seconds(pid)
    during()
    return (cpu_seconds(pid) - used) / (time.monotonic() - began) * 100
