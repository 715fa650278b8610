"""Demonstrations from a LeRobot data set. It needs the extra `subgoal[lerobot]`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._native import InputError
from ._parts import Images, Observation
from ._training import Demonstration
from ._vision import Encoder

if TYPE_CHECKING:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

__all__ = ["demonstrations"]

STATES = ("observation.state", "observation.environment_state")
SUCCESS = "next.success"

# Where older releases mark the subtasks, and where newer ones do.
SUBTASK = "subtask_index"
LANGUAGE = "language_persistent"

# The frames whose pixels are in memory at once.
ENCODED_AT_ONCE = 64


def demonstrations(
    dataset: LeRobotDataset,
    *,
    features: Sequence[str] | None = None,
    encoder: Encoder | None = None,
    cameras: Sequence[str] | None = None,
    action: str = "action",
    skill: Callable[[str], str] = str,
    done_frames: int = 3,
    successes_only: bool = True,
) -> list[Demonstration]:
    """One demonstration for each stretch of an episode that has one subtask, or with none one task.

    Where `next.success` is ever true, the frames after an episode's first success show its last subgoal complete.

    Args:
        features: The columns that, joined in this order, are what the policy sees. Default: `observation.state`, and
            then `observation.environment_state`, of those that the data set has. With an encoder, only the first.
        encoder: It reads the images, which are otherwise left out.
        cameras: The columns of images or videos for it. Default: all. An observation's cameras then have these names.
        action: The column of the actions.
        skill: Gives the skill for a task's text. Default: the text itself, so each task is a skill of its own.
        done_frames: How many frames at the end of a stretch show the subgoal complete.
        successes_only: Leaves out the episodes with no success, unless none has one.
    """
    numeric = [
        name for name, it in dataset.features.items() if it["dtype"] not in ("image", "video", "string", "language")
    ]
    filmed = [name for name, it in dataset.features.items() if it["dtype"] in ("image", "video")]
    if features is None:
        features = [name for name in STATES[: 1 if encoder else 2] if name in numeric] or STATES[: 0 if encoder else 1]
        if filmed and not encoder and STATES[1] not in numeric:
            warnings.warn(f"with no `encoder`, the policy never sees {', '.join(filmed)}", stacklevel=2)
    if isinstance(features, str) or not (features or encoder):
        raise InputError("`features` is a list of one or more columns")
    if cameras is not None and encoder is None:
        raise InputError("`cameras` need an `encoder`")
    cameras = filmed if cameras is None else cameras
    if encoder and not (cameras and set(cameras) <= set(filmed)):
        raise InputError(f"`cameras` is a list of one or more of the data set's, which are {filmed}")
    for name in [*features, action]:
        if name not in numeric:
            raise InputError(f"the data set has no numbers under `{name}`; it has {', '.join(numeric)}")

    names = {*features, action, "episode_index", "task_index", SUBTASK, SUCCESS} & set(numeric)
    columns = dataset.hf_dataset.select_columns(sorted(names)).with_format("numpy")[:]
    episodes = columns["episode_index"]
    if len(episodes) == 0:
        return []
    states = np.hstack([np.empty((len(episodes), 0)), *(columns[name].reshape(len(episodes), -1) for name in features)])
    texts = _texts(dataset, columns)

    has_won = columns[SUCCESS].ravel() > 0 if SUCCESS in columns else np.zeros(len(episodes), bool)
    failures = set(episodes) - set(episodes[has_won]) if successes_only and has_won.any() else set()
    if failures:
        count = f"{len(failures)} of {len(set(episodes))}"
        warnings.warn(f"{count} episodes are left out, since `{SUCCESS}` is never true in them", stacklevel=2)

    starts = 1 + np.flatnonzero((np.diff(episodes) != 0) | (texts[1:] != texts[:-1]))
    found = []
    for frames in np.split(np.arange(len(episodes)), starts):
        if episodes[frames[0]] in failures:
            continue
        is_last = frames[-1] + 1 == len(episodes) or episodes[frames[-1] + 1] != episodes[frames[0]]
        done_from = min([frames[-1] + 1 - done_frames, *(frames[has_won[frames]][:1] + 1 if is_last else ())])
        demonstration, its_skill = Demonstration(), skill(texts[frames[0]])
        sights = _encoded(dataset, frames, encoder, cameras) if encoder else [None] * len(frames)
        for frame, images in zip(frames, sights, strict=True):
            seen = Observation(its_skill, states[frame], images=images)
            demonstration.add(seen, columns[action][frame], done=frame >= done_from)
        found.append(demonstration)
    return found


def _encoded(
    dataset: LeRobotDataset, frames: NDArray[Any], encoder: Encoder, cameras: Sequence[str]
) -> Iterator[Images]:
    def pixels(image: Any) -> NDArray[np.uint8]:
        """LeRobot gives [3, height, width], from 0 to 1 unless it was asked for bytes."""
        colours = np.moveaxis(np.asarray(image), 0, -1)
        return colours if colours.dtype == np.uint8 else np.rint(255 * colours).astype(np.uint8)

    for start in range(0, len(frames), ENCODED_AT_ONCE):
        items = (dataset[int(frame)] for frame in frames[start : start + ENCODED_AT_ONCE])
        yield from encoder.encode_all({camera: pixels(item[camera]) for camera in cameras} for item in items)


def _texts(dataset: LeRobotDataset, columns: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """The text of each frame's subtask, or else of its task."""
    tasks, subtasks = dataset.meta.tasks, getattr(dataset.meta, "subtasks", None)
    texts = dict(zip(tasks["task_index"], tasks.index, strict=True))
    own = [texts[index] for index in columns["task_index"]]
    if SUBTASK in columns:
        named = {} if subtasks is None else dict(zip(subtasks[SUBTASK], subtasks.index, strict=True))
        own = [named.get(index, f"{task} {index}") for task, index in zip(own, columns[SUBTASK].ravel(), strict=True)]
    elif LANGUAGE in dataset.features:
        table = dataset.hf_dataset.select_columns([LANGUAGE, "timestamp"]).with_format(None)[:]
        for frame, (rows, now) in enumerate(zip(table[LANGUAGE], table["timestamp"], strict=True)):
            begun = [row for row in rows or () if row["style"] == "subtask" and row["timestamp"] <= now]
            own[frame] = max(begun, key=lambda row: row["timestamp"])["content"] if begun else own[frame]
    return np.array(own, dtype=object)
