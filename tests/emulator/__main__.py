"""Runs Python with an emulated GPU: python tests/emulator [--gpu t4] [--fast] -- -m pytest -m small."""

import argparse
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import emulator

parser = argparse.ArgumentParser(prog="python tests/emulator", description=__doc__)
parser.add_argument("--gpu", choices=emulator.GPUS, default="h100")
parser.add_argument("--fast", action="store_true", help="without ASan and UBSan")
parser.add_argument("python", nargs="+", help="Python's own arguments, after --")
arguments = parser.parse_args()
variables = emulator.environment(arguments.gpu, sanitize=not arguments.fast)
variables["PYTHONPATH"] += os.pathsep + os.getcwd()  # Where a build in place is.
os.execve(sys.executable, [sys.executable, *arguments.python], os.environ | variables)
