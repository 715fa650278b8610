"""Demonstrations from a LeRobot data set. It needs the extra `subgoal[lerobot]`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ._native import InputError
from ._parts import Observation
from ._training import Demonstration

if TYPE_CHECKING:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

__all__ = ["demonstrations"]

STATES = ("observation.state", "observation.environment_state")
SUCCESS = "next.success"


def demonstrations(
    dataset: LeRobotDataset,
    *,
    features: Sequence[str] | None = None,
    action: str = "action",
    skill: Callable[[str], str] = str,
    done_frames: int = 3,
) -> list[Demonstration]:
    """One demonstration for each stretch of an episode that has one task, for `train_policy` and `train_verifier`.

    If the data set has `next.success`, the episodes in which that is never true are left out. No image is read.

    Args:
        features: The columns that, joined in this order, are what the policy sees. Default: `observation.state`, and
            then `observation.environment_state`, of those that the data set has.
        action: The column of the actions.
        skill: Gives the skill for a task's text. Default: the text itself, so each task is a skill of its own.
        done_frames: How many frames at the end of a stretch show the subgoal complete.
    """
    numeric = [name for name, it in dataset.features.items() if it["dtype"] not in ("image", "video", "string")]
    if features is None:
        features = [name for name in STATES if name in numeric] or STATES[:1]
    if isinstance(features, str) or not features:
        raise InputError("`features` is a list of one or more columns")
    for name in [*features, action]:
        if name not in numeric:
            raise InputError(f"the data set has no numbers under `{name}`; it has {', '.join(numeric)}")

    names = {*features, action, "episode_index", "task_index", SUCCESS} & set(numeric)
    columns = dataset.hf_dataset.select_columns(sorted(names)).with_format("numpy")[:]
    episodes, tasks = columns["episode_index"], columns["task_index"]
    if len(episodes) == 0:
        return []
    states = np.hstack([columns[name].reshape(len(episodes), -1) for name in features])
    texts = dict(zip(dataset.meta.tasks["task_index"], dataset.meta.tasks.index, strict=True))

    failures = set(episodes) - set(episodes[columns[SUCCESS].ravel() > 0]) if SUCCESS in columns else set()
    if failures:
        count = f"{len(failures)} of {len(set(episodes))}"
        warnings.warn(f"{count} episodes are left out, since `{SUCCESS}` is never true in them", stacklevel=2)

    starts = 1 + np.flatnonzero((np.diff(episodes) != 0) | (np.diff(tasks) != 0))
    found = []
    for frames in np.split(np.arange(len(episodes)), starts):
        if episodes[frames[0]] in failures:
            continue
        demonstration, its_skill = Demonstration(), skill(texts[tasks[frames[0]]])
        for frame in frames:
            is_done = frames[-1] - frame < done_frames
            demonstration.add(Observation(its_skill, states[frame]), columns[action][frame], done=is_done)
        found.append(demonstration)
    return found
