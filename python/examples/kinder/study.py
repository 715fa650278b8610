"""Runs study.toml into a folder, on every core. Run it again after a stop, and it plays the cells that are missing.

python study.py OUT; then open OUT/report.html
"""

from __future__ import annotations

import argparse
import multiprocessing
from functools import partial
from pathlib import Path

from run import TASKS
from world import Clutter

import subgoal

SPEC = Path(__file__).with_name("study.toml")


def open_study(out: Path) -> subgoal.Study:
    return subgoal.Study(SPEC, out, scenarios=[Clutter(task) for task in TASKS])


def run_cell(out: Path, cell: int) -> str:
    study = open_study(out)
    study.run([cell])
    return study.cells[cell]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out

    with multiprocessing.get_context("spawn").Pool() as pool:
        for cell in pool.imap_unordered(partial(run_cell, out), open_study(out).missing()):
            print("played", cell, flush=True)
    print(*open_study(out).report(), sep="\n")


if __name__ == "__main__":
    main()
