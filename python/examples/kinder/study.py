"""Runs study.toml into a folder, on every core. Run it again after a stop, and it plays the cells that are missing.

python study.py OUT; then open OUT/report.html
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from run import CLUTTERED
from world import Clutter

import subgoal

SPEC = Path(__file__).with_name("study.toml")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out, scenarios = parser.parse_args().out, [Clutter(task) for task in CLUTTERED]
    print(*subgoal.run_study(SPEC, out, scenarios=scenarios, processes=os.cpu_count()), sep="\n")


if __name__ == "__main__":
    main()
