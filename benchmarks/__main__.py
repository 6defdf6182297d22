"""Time truefit beside its peers: `python -m benchmarks [SUITE ...]`."""

import argparse
import importlib
import os

SUITES = [
    "dense",
    "accuracy",
    "descent",
    "tables",
    "inference",
    "wide",
    "interfaces",
    "distributed",
    "gpu",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
suites = parser.parse_args().suites or SUITES
if unknown := set(suites) - set(SUITES):
    parser.error(f"no suite named {unknown.pop()}")

# These hold OpenBLAS to old kernels, which would flatter truefit. NumPy reads them as it loads.
for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(name, None)

print(importlib.import_module("benchmarks.harness").machine())
for suite in suites:
    print(f"\n== {suite} ==")
    importlib.import_module(f"benchmarks.{suite}").run()
