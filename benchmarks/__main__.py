"""Time truefit beside its peers: `python -m benchmarks [SUITE ...]`."""

import argparse
import importlib
import os

SUITES = [
    "dense",
    "accuracy",
    "descent",
    "tables",
    "formulas",
    "inference",
    "wide",
    "effects",
    "untidy_effects",
    "large_effects",
    "instruments",
    "series",
    "many_fits",
    "lasso",
    "ridge",
    "splines",
    "estimates",
    "interfaces",
    "pictures",
    "distributed",
    "gpu",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
parser.add_argument(
    "--keep-openblas", action="store_true", help="leave OpenBLAS as the machine sets it"
)
arguments = parser.parse_args()
suites = arguments.suites or SUITES
if unknown := set(suites) - set(SUITES):
    parser.error(f"no suite named {unknown.pop()}")

# These hold OpenBLAS to old kernels, which would flatter truefit. NumPy reads them as it loads.
for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    if not arguments.keep_openblas:
        os.environ.pop(name, None)

harness = importlib.import_module("benchmarks.harness")
print(harness.machine())
for suite in suites:
    print(f"\n== {suite} ==")
    importlib.import_module(f"benchmarks.{suite}").run()
harness.print_worst()
