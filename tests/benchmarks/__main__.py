"""Runs the named benchmarks, or all of them, one at a time."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

known = sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"There is no benchmark named {unknown.pop()!r}. Choose from: {', '.join(known)}.")
with tempfile.TemporaryDirectory(prefix="lt-", dir="/tmp") as folder:
    os.environ["LOOPTOP_DIR"] = folder
    for name in sys.argv[1:] or known:
        print(f"\n== {name}", flush=True)
        importlib.import_module(f"tests.benchmarks.{name}").main()
