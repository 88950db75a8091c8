"""Five minutes of random keys under load, over every runtime. It fails on a crash, a stuck state or a stray process."""

from tests.support.random_keys import hit_keys

DEMOS = [("--runtime", "asyncio", "--tour"), ("--runtime", "uvloop", "--workers", "2"), ("--runtime", "node")]


def main():
    for seed, flags in enumerate(DEMOS):
        keys, processes = hit_keys(300 / len(DEMOS), seed, *flags)
        print(f"demo {' '.join(flags):<32}{keys:>6} keys, {processes} processes started, none left", flush=True)
