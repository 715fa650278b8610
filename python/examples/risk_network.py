"""A PyTorch network of your own as the planner's risk: a sum of hazards, with one for each pair of things.

    python risk_network.py DOMAIN.pddl EPISODES.jsonl SCENE.json PRESENT

Each skill takes one thing, and each logged step has its scene. Only things with the flag `PRESENT` are in the way.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import subgoal


class PairwiseHazards(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, skills: int, sample: torch.Tensor, hidden: int) -> None:
        super().__init__()
        self.mean, self.deviation = sample.mean((0, 1)), sample.std((0, 1)) + 1e-9
        self.rates = torch.nn.Parameter(torch.full((skills,), -3.0))
        layers = torch.nn.Linear(3 * sample.shape[-1], hidden), torch.nn.Tanh(), torch.nn.Linear(hidden, skills)
        self.pair = torch.nn.Sequential(*layers)

    def forward(
        self, numbers: torch.Tensor, present: torch.Tensor, skills: torch.Tensor, things: torch.Tensor
    ) -> torch.Tensor:
        """From [n, m, c] numbers, [n, m] flags and the [n, k] subgoals, to the probability that each fails."""
        numbers = (numbers - self.mean) / self.deviation
        own = numbers.take_along_dim(things[..., None], 1)[:, :, None]
        apart = numbers[:, None] - own
        logits = self.pair(torch.cat([own.expand_as(apart), apart, apart.abs()], -1))
        each = torch.nn.functional.softplus(logits.take_along_dim(skills[..., None, None], -1)[..., 0] - 3)
        others = present[:, None] & (torch.arange(present.shape[1]) != things[..., None])
        return 1 - torch.exp(-self.rates[skills].exp() - (each * others).sum(-1))


def fit(
    episodes: Sequence[dict[str, Any]], present: str, hidden: int = 16, decay: float = 0.003
) -> Callable[[subgoal.States, subgoal.Subgoals], NDArray[np.float32]]:
    """A risk function, with the weights that did best on a fifth of the tries. All scenes have as many things."""
    tries: list[tuple[list[dict[str, Any]], str, str, bool]] = []
    for episode in episodes:
        scenes = [episode["scene"], *(step.get("scene") for step in episode["steps"])]
        for scene, step in zip(scenes, episode["steps"], strict=False):
            has_failed = step is episode["steps"][-1] and episode["end"] == "failure"
            skill, thing = step["subgoal"].strip("()").split()
            tries.append((scene["nodes"], skill, thing, has_failed))
    attributes = [name for name, value in tries[0][0][0].items() if isinstance(value, float | list)]
    names = sorted({skill for _, skill, _, _ in tries})
    rows = [[np.hstack([node[name] for name in attributes]) for node in nodes] for nodes, *_ in tries]
    inputs = (
        torch.tensor(np.array(rows), dtype=torch.float32),
        torch.tensor([[bool(node.get(present)) for node in nodes] for nodes, *_ in tries]),
        torch.tensor([[names.index(skill)] for _, skill, _, _ in tries]),
        torch.tensor([[[node["id"] for node in nodes].index(thing)] for nodes, _, thing, _ in tries]),
    )
    failed = torch.tensor([[float(it[-1])] for it in tries])

    torch.manual_seed(0)
    network = PairwiseHazards(len(names), inputs[0], hidden)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    held_out, least, best = len(tries) // 5, float("inf"), network
    for _ in range(800):
        losses = torch.nn.functional.binary_cross_entropy(network(*inputs), failed, reduction="none")
        if (loss := losses[:held_out].mean().item()) < least:
            least, best = loss, copy.deepcopy(network)
        optimiser.zero_grad()
        (losses[held_out:].mean() + decay * network.pair[0].weight.norm(dim=0).sum()).backward()
        optimiser.step()

    def risk(states: subgoal.States, subgoals: subgoal.Subgoals) -> NDArray[np.float32]:
        numbers = np.concatenate([states.numbers(name) for name in attributes], -1)
        skills = np.array([names.index(name) for name in states.skills])[subgoals.skills]
        arrays = numbers, states.holds(present), skills, subgoals.arguments[..., 0]
        with torch.no_grad():
            return np.asarray(best(*map(torch.from_numpy, arrays)))

    return risk


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    domain, log, scene_file, predicate = sys.argv[1:]
    decision = subgoal.plan(domain, scene_file, risk=fit(subgoal.read_episodes(log), predicate))
    print(f"P(goal): {decision.value:.3f}", *decision.plan, sep="\n")
