"""What a short log teaches, in two worlds whose truth is known. It needs PyTorch and Matplotlib.

PYTHONPATH=python/examples python benches/risk/episodes.py docs/episodes.svg
"""

from __future__ import annotations

import math
import random
import statistics
import sys
from collections import defaultdict
from typing import Any

import matplotlib.pyplot as plt
import risk_network
from worlds import Crates, Glasses, World

import subgoal

SIZES, LOGS, SCENES, THINGS = (30, 100, 300, 1000), 5, 60, 6


def rule(states: subgoal.States, subgoals: subgoal.Subgoals) -> list[list[float]]:
    """What someone might write who has watched the glasses: it counts those that are clearly in the way."""
    x, y, height = (states.numbers(name)[0, :, 0] for name in ("x", "y", "height"))

    def is_in_the_way(other: int, own: int, skill: str) -> bool:
        if skill == "from-above":
            return bool(math.hypot(x[other] - x[own], y[other] - y[own]) < 0.11 and height[other] > height[own] - 0.01)
        return bool(abs(x[other] - x[own]) < 0.06 and y[other] < y[own] + 0.025)

    def risk(there: list[bool], call: subgoal.Call) -> float:
        own = states.objects.index(call.arguments[0])
        others = (other for other, is_there in enumerate(there) if is_there and other != own)
        return 1 - 0.98 * 0.5 ** sum(is_in_the_way(other, own, call.skill) for other in others)

    return [[risk(there, call) for call in own] for there, own in zip(states.holds("there"), subgoals, strict=True)]


def judge(skills: subgoal.Skills, worlds: list[World], **planner: Any) -> dict[str, float]:
    """Means over `worlds`. The Brier scores are the expected ones, and the constant is the mean true chance."""
    rows = []
    for world in worlds:
        decision = subgoal.Planner(skills, world.scene(), **planner).plan(time=5)
        true = world.worth([(step.skill, int(step.arguments[0][1:])) for step in decision.plan])
        low, high = decision.interval or (0, 1)
        gap = decision.value - true
        rows.append((true, decision.value, abs(gap), low <= true <= high, high - low, gap**2 + true * (1 - true)))
    names = "true", "stated", "gap", "held", "width", "brier"
    means = dict(zip(names, map(statistics.fmean, zip(*rows, strict=True)), strict=True))
    return means | {"constant": means["true"] * (1 - means["true"])}


def measure(kind: type[World]) -> dict[tuple[str, int], list[dict[str, float]]]:
    skills, rows = subgoal.Skills.from_pddl(kind.domain()), defaultdict(list)
    for seed in range(LOGS):
        rng = random.Random(f"{kind.__name__} {seed}")
        worlds = [kind(rng, THINGS) for _ in range(SCENES)]
        rows["the best plan", 0].append({"true": statistics.fmean(world.best() for world in worlds)})
        if kind is Glasses:
            rows["a written rule", 0].append(judge(skills, worlds, risk=rule))
        for size in SIZES:
            log = [kind(rng, kind.logged_things).careless_episode(rng) for _ in range(size)]
            # These searches end by themselves, so the network that guides them needs little training.
            model = subgoal.train_value(skills, log, steps=20)
            rows["subgoal", size].append(judge(skills, worlds, model=model))
            if kind is Glasses:
                rows["a pairwise network", size].append(judge(skills, worlds, risk=risk_network.fit(log, "there")))
    for (name, size), own in sorted(rows.items()):
        means = ", ".join(f"{key} {statistics.fmean(it[key] for it in own):.3f}" for key in own[0])
        trues = [it["true"] for it in own]
        print(
            f"{kind.__name__}, {name}, {size} episodes: {means}; true from {min(trues):.3f} to {max(trues):.3f}",
            flush=True,
        )
    return rows


def plot(rows: dict[tuple[str, int], list[dict[str, float]]], path: str) -> None:
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for name in ("subgoal", "a pairwise network"):
        trues = [[it["true"] for it in rows[name, size]] for size in SIZES]
        axes.plot(SIZES, [statistics.fmean(it) for it in trues], "o-", label=name)
        axes.fill_between(SIZES, [min(it) for it in trues], [max(it) for it in trues], alpha=0.15)
    for name, style in (("a written rule", "--"), ("the best plan", ":")):
        axes.axhline(statistics.fmean(it["true"] for it in rows[name, 0]), color="0.3", linestyle=style, label=name)
    axes.set(xscale="log", xlabel="logged episodes", ylabel="the plan's true chance of success")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.legend()
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    plot(measure(Glasses), sys.argv[1])
    measure(Crates)
