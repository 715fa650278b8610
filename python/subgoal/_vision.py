"""Cameras: a frozen pretrained encoder turns a frame's images into what the networks read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._parts import Images
from ._planning import DEFAULTS
from ._tasks import FilePath

WEIGHTS = "model.safetensors"


def _weights(model: FilePath) -> Path:
    if Path(model).is_dir():
        return Path(model, WEIGHTS)
    if Path(model).exists() or isinstance(model, os.PathLike):
        return Path(model)
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, WEIGHTS))
    except ImportError as error:
        raise _native.InputError(f"`{model}` is no file or folder, and a download needs `subgoal[hub]`") from error
    except (OSError, ValueError) as error:
        raise _native.InputError(
            f"`{model}` is no file or folder, and Hugging Face did not give it: {error}"
        ) from error


def _pixels(camera: str, image: ArrayLike) -> NDArray[np.uint8]:
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.size == 0:
        found = f"{list(pixels.shape)} of {pixels.dtype}"
        raise _native.InputError(f"the image from `{camera}` is {found}, expected RGB as [height, width, 3] of uint8")
    return pixels


@dataclass(frozen=True)
class Encoder:
    """The first layers of a DINOv2, which say where in an image each of their channels is high.

    Attributes:
        model: A name on Hugging Face, which needs the extra `subgoal[hub]`, or a folder or file with such weights.
        size: The side that images are scaled to, a multiple of 14.
        layers: How many of the model's layers run.
        device: `cpu`, `cuda` or `metal`.
    """

    model: FilePath = "facebook/dinov2-small"
    _: KW_ONLY
    size: int = DEFAULTS["encoder"]["size"]
    layers: int = DEFAULTS["encoder"]["layers"]
    device: str = "cpu"
    _native: _native.Encoder = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if min(self.size, self.layers) < 0:
            raise _native.InputError(f"`size` and `layers` are positive, not {self.size} and {self.layers}")
        object.__setattr__(self, "_native", _native.Encoder(_weights(self.model), self.size, self.layers, self.device))

    def encode(self, images: Mapping[str, ArrayLike]) -> Images:
        """One frame, for an `Observation`. Each camera's image is RGB, as [height, width, 3] of uint8."""
        return self.encode_all([images])[0]

    def encode_all(self, frames: Iterable[Mapping[str, ArrayLike]]) -> list[Images]:
        """Many frames, on all cores."""
        checked = []
        for frame in frames:
            if not isinstance(frame, Mapping):
                raise _native.InputError("a frame names its cameras, as in `{'wrist': image}`")
            checked.append({camera: _pixels(camera, image) for camera, image in frame.items()})
        plain = [[(camera, it.shape[1], it.tobytes()) for camera, it in frame.items()] for frame in checked]
        return [Images(*pair) for pair in zip(checked, self._native.encode(plain), strict=True)]
