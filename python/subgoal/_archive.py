"""Recordings that are stored piece by piece, so that a slow one can be stopped and taken up again."""

from __future__ import annotations

import glob
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import quote

from ._native import InputError
from ._parameters import Parameters, definition_digest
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
    # What decides the episodes, beside the scenario and the seed.
    key: Sequence[str] = ()

    def _path(self, ending: str) -> Path:
        name = str(getattr(self.scenario, "name", self.scenario.skills.name))
        version = str(getattr(self.scenario, "version", ""))
        series = "+".join(quote(part, safe="") for part in (name, version) if part)
        return Path(self.folder, f"{series}+seed-{self.seed}{ending}")

    def fill(self, episodes: int, play: Callable[[range], list[T]]) -> list[T]:
        """What the first `episodes` gave. Those that the folder lacks are played and stored."""
        parts = [str(self.scenario.skills._native.fingerprint()), definition_digest(self.scenario), *self.key]
        key, mark = hashlib.sha256("\n".join(parts).encode()).hexdigest(), self._path(f"{self.suffix}.key")
        has_pieces = any(mark.parent.glob(f"{glob.escape(self._path('+').name)}*{self.suffix}"))
        if has_pieces and mark.exists() and mark.read_text().strip() != key:
            cause = "these episodes are from before the scenario or the agent changed"
            raise InputError(f"{self._path('+*')}: {cause}; give another folder, seed or `version`")
        mark.parent.mkdir(parents=True, exist_ok=True)
        if not has_pieces:
            mark.write_text(f"{key}\n")
        recorded: list[T] = []
        parameters = Parameters(self.scenario)
        for start in range(0, episodes, PIECE):
            numbers = range(start, min(start + PIECE, episodes))
            path = self._path(f"+{numbers.start}-{numbers.stop - 1}{self.suffix}")
            if not path.exists():
                try:
                    self.write(path, play(numbers))
                finally:
                    parameters.note_state()
            recorded += self.read(path)
        return recorded
