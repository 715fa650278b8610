"""Times the Python package: beside the command line on a task, and beside mctx on the network workload.

Usage: python_rates.py SUBGOAL_BINARY FILE...
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import subgoal

ACTIONS = 8
SIMULATIONS = 256
ROUNDS = 30


class HashTree:
    """The tree of mctx_tree.py."""

    def status(self, state: int) -> subgoal.Status:
        return "open"

    def subgoals(self, state: int) -> range:
        return range(ACTIONS)

    def outcomes(self, state: int, action: int) -> list[tuple[int, float]]:
        bits = state * ACTIONS + action + 1 & 0xFFFFFFFF
        bits = (bits ^ bits >> 16) * 0x7FEB352D & 0xFFFFFFFF
        bits = (bits ^ bits >> 15) * 0x846CA68B & 0xFFFFFFFF
        return [(bits ^ bits >> 16, 1.0)]


def tree_seconds() -> float:
    rng, shifts = np.random.default_rng(0), np.arange(32, dtype=np.uint32)
    shapes = [(32, 256), (256, 256), (256, ACTIONS + 1)]
    first, second, last = ((rng.normal(size=shape) / shape[0] ** 0.5).astype(np.float32) for shape in shapes)

    def evaluate(states: list[int], _: list[list[int]]) -> subgoal.Evaluation:
        signs = (np.array(states, np.uint32)[:, None] >> shifts & 1).astype(np.float32) * 2 - 1
        rows = np.maximum(np.maximum(signs @ first, 0) @ second, 0) @ last
        return subgoal.Evaluation(1 / (1 + np.exp(-rows[:, ACTIONS])), priors=np.exp(rows[:, :ACTIONS]))

    times = []
    for root in range(ROUNDS + 1):
        started = time.perf_counter()
        decision = subgoal.Search(HashTree(), evaluator=evaluate, width=ACTIONS, batch=64).plan(
            root, budget=SIMULATIONS
        )
        times.append(time.perf_counter() - started)
        assert decision.expansions == SIMULATIONS
    return statistics.median(times[1:])


def main() -> None:
    binary, *files = sys.argv[1:]
    ratios = []
    for _ in range(15):
        command = [binary, "plan", *files, "--budget", "20000", "--threads", "1", "--json"]
        line = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        started = time.perf_counter()
        decision = subgoal.plan(*files, budget=20000, threads=1)
        ratios.append(line["seconds"] / (time.perf_counter() - started))
        assert decision.expansions == line["expansions"]
    print(f"No callbacks, {decision.expansions} expansions: {statistics.median(ratios):.2f} of the command's rate")

    ours, command = tree_seconds(), [sys.executable, str(Path(__file__).with_name("mctx_tree.py"))]
    theirs, _ = json.loads(
        subprocess.run([*command, str(SIMULATIONS), "network", "1"], capture_output=True, check=True).stdout
    )
    rates = f"{SIMULATIONS / ours:.0f} simulations a second against mctx's {SIMULATIONS / theirs:.0f}"
    print(f"With a Python domain and a NumPy network at batch 64: {rates}, {theirs / ours:.2f} times as many")


if __name__ == "__main__":
    main()
