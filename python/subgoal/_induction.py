"""Skills from logs, and what a log says against written ones."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._planning import settings
from ._tasks import Skills, to_json


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that a log shows of a skill.

    Attributes:
        fault: Its kind, such as `unexplained-change`, `false-condition` or `probability`.
        formula: The condition or the effect that it is about, if any.
        count: The tries that show it, `of` so many that could have.
        example: Where one of them stands in the log.
        contradicts: Whether `train_value` refuses the skills for it.
    """

    skill: str
    fault: str
    formula: str | None
    count: int
    of: int
    example: str
    contradicts: bool
    message: str


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Skills, held against a log. It prints as `subgoal check --log` does.

    Attributes:
        miss_rate: The share of facts that the detector seems to miss in a scene.
        unexplained_numbers: The functions whose changes no rule explains.
    """

    findings: list[Finding]
    miss_rate: float
    unexplained_numbers: list[str]
    _report: str = field(repr=False)

    def __str__(self) -> str:
        return self._report


@dataclass(frozen=True, kw_only=True)
class Learned:
    """Skills that were learned or mended.

    Attributes:
        changes: In words, each change to the skills that it started from.
        audit: What the log shows that they still do not express.
    """

    skills: Skills
    changes: list[str]
    audit: Audit


def _audit(data: str, report: str) -> Audit:
    audit = json.loads(data)
    return Audit(
        findings=[Finding(skill=own["skill"], **it) for own in audit["skills"] for it in own["findings"]],
        miss_rate=audit["miss_rate"],
        unexplained_numbers=audit["unexplained_numbers"],
        _report=report,
    )


def train_skills(
    episodes: Iterable[Mapping[str, Any]], *, skills: Skills | None = None, threads: int | None = None
) -> Learned:
    """Learns a PPDDL domain from episodes whose steps have whole scenes, or mends `skills` with the fewest changes."""
    settings(threads=threads)
    lines = [to_json(dict(episode)) for episode in episodes]
    native, changes, audit = _native.train_skills(lines, None if skills is None else skills._native, threads or 0)
    learned = Skills(native) if skills is None else skills._with_domain_of(Skills(native))
    return Learned(skills=learned, changes=changes, audit=_audit(*audit))


def check_log(skills: Skills, episodes: Iterable[Mapping[str, Any]], *, threads: int | None = None) -> Audit:
    """Says where `skills` and the tries of `episodes` differ."""
    settings(threads=threads)
    return _audit(*_native.check_log(skills._native, [to_json(dict(it)) for it in episodes], threads or 0))
