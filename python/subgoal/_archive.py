"""Recordings that are stored piece by piece, so that a slow one can be stopped and taken up again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import quote

from ._scenario import Scenario
from ._tasks import FilePath

T = TypeVar("T")

# The episodes in one file.
PIECE = 10


@dataclass(frozen=True)
class Archive(Generic[T]):
    """A series of episodes in a folder. Several series may share one, as a file's name says what it holds."""

    folder: FilePath
    scenario: Scenario
    seed: int
    suffix: str
    read: Callable[[Path], list[T]]
    write: Callable[[Path, list[T]], None]

    def _path(self, numbers: range) -> Path:
        name = str(getattr(self.scenario, "name", self.scenario.skills.name))
        version = str(getattr(self.scenario, "version", ""))
        series = "+".join(quote(part, safe="") for part in (name, version) if part)
        return Path(self.folder, f"{series}+seed-{self.seed}+{numbers.start}-{numbers.stop - 1}{self.suffix}")

    def fill(self, episodes: int, play: Callable[[range], list[T]]) -> list[T]:
        """What the first `episodes` gave. Those that the folder lacks are played and stored."""
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        recorded: list[T] = []
        for start in range(0, episodes, PIECE):
            numbers = range(start, min(start + PIECE, episodes))
            path = self._path(numbers)
            if not path.exists():
                self.write(path, play(numbers))
            recorded += self.read(path)
        return recorded
