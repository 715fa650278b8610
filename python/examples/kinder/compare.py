"""Compares two planners at equal time, from what run.py printed for the same task, seed and episodes.

python run.py TASK > ours.jsonl; python run.py TASK --planner bilevel > bilevel.jsonl
python compare.py ours.jsonl bilevel.jsonl
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any

from acting import PLANNING_SECONDS, is_won_within

import subgoal


def read_episodes(path: Path) -> dict[int, dict[str, Any]]:
    """By their numbers. The last line is the summary."""
    lines = [json.loads(line) for line in path.read_text().splitlines() if line.strip()]
    return {line["episode"]: line for line in lines if "episode" in line}


def table(first: dict[int, dict[str, Any]], second: dict[int, dict[str, Any]]) -> list[str]:
    if not first or first.keys() != second.keys():
        raise ValueError("the two files must hold the same episodes, and at least one")
    rows = []
    for seconds in PLANNING_SECONDS:
        ones, others = ([is_won_within(run[number], seconds) for number in first] for run in (first, second))
        rates = f"{subgoal.Rate.of(ones)} against {subgoal.Rate.of(others)}"
        rows.append(f"won within {seconds} s of planning: {rates}, {subgoal.Difference.of(ones, others)} points")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs=2)
    runs = []
    for path in parser.parse_args().files:
        try:
            runs.append(read_episodes(path))
        except (OSError, ValueError, TypeError) as error:
            parser.error(f"{path} cannot be read as the output of run.py: {error}")
    try:
        print(*table(*runs), sep="\n")
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
