"""Skills and scenes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from . import _native

if TYPE_CHECKING:
    import networkx

    from ._geometry import Sampler, Simulator

FilePath: TypeAlias = str | os.PathLike[str]
SceneLike: TypeAlias = "Scene | networkx.DiGraph[Any] | Mapping[str, Any]"

# A fact or a number's name: `"(on can table)"`, or `("on", "can", "table")`.
Term: TypeAlias = str | tuple[str, ...]


def text_of(term: Term) -> str:
    return term if isinstance(term, str) else f"({' '.join(term)})"


def to_json(value: object) -> str:
    """JSON text, with arrays as lists and scenes as node-link data."""

    def plain(part: Any) -> object:
        if isinstance(part, Scene) or hasattr(part, "is_directed"):
            return Scene.of(part).to_dict()
        if isinstance(part, set | frozenset):
            return sorted(part)
        if isinstance(part, os.PathLike):
            return os.fspath(part)
        return part.tolist() if hasattr(part, "tolist") else str(part)

    try:
        return json.dumps(value, default=plain, allow_nan=False)
    except ValueError as error:
        raise _native.InputError(str(error)) from None


@dataclass(frozen=True, eq=False)
class Skills:
    """What a robot can do: a PDDL or PPDDL domain."""

    _native: _native.Skills
    _sampler: Sampler | None = field(default=None, repr=False)
    # With whether it is noisy.
    _simulator: tuple[Simulator, bool] | None = field(default=None, repr=False)

    @classmethod
    def read(cls, path: FilePath) -> Skills:
        """The domain in a file."""
        return cls(_native.Skills.read(path))

    @classmethod
    def from_pddl(cls, text: str) -> Skills:
        """The domain in a text."""
        return cls(_native.Skills(text))

    @property
    def name(self) -> str:
        """The domain's name."""
        return self._native.name()

    @property
    def pddl(self) -> str:
        """The text that they were read from. That of learned skills has the evidence in its comments."""
        return self._native.pddl()

    def _with_domain_of(self, other: Skills | None) -> Skills:
        return self if other is None else replace(self, _native=self._native.with_domain_of(other._native))

    def with_sampler(self, sampler: Sampler) -> Skills:
        """These skills with a sampler of control values, as `Planner` takes one. It goes wherever they do."""
        from ._geometry import native_skills

        return replace(self, _native=native_skills(self, sampler, None, True), _sampler=sampler)

    def with_simulator(self, simulator: Simulator, *, noisy: bool = True) -> Skills:
        """These skills with a simulator in place of their effects, as `Planner` takes one. It goes wherever they do."""
        from ._geometry import native_skills

        return replace(self, _native=native_skills(self, None, simulator, noisy), _simulator=(simulator, noisy))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled_skills, (self.pddl, self._sampler, self._simulator)


def _unpickled_skills(text: str, sampler: Sampler | None, simulator: tuple[Simulator, bool] | None) -> Skills:
    skills = Skills.from_pddl(text)
    if sampler is not None:
        skills = skills.with_sampler(sampler)
    if simulator is not None:
        skills = skills.with_simulator(simulator[0], noisy=simulator[1])
    return skills


@dataclass(frozen=True, eq=False)
class Scene:
    """A scene graph with a goal and a failure set. Wherever one is taken, so is anything that `Scene.of` takes."""

    _native: _native.Scene

    @classmethod
    def read(cls, path: FilePath, *, problem: str | None = None) -> Scene:
        """The PDDL problem, LIBERO task or JSON scene in a file. `problem` picks among several."""
        return cls(_native.Scene.read(path, problem))

    @classmethod
    def from_pddl(cls, text: str) -> Scene:
        """The problem in a text."""
        return cls(_native.Scene.from_pddl(text))

    @classmethod
    def from_networkx(cls, graph: networkx.DiGraph[Any]) -> Scene:
        """A directed graph as a scene.

        A node's `type` is its type, its true flags are facts, and its numbers and arrays are attributes. An edge has a
        `relation`. `graph.graph` holds the `goal`, and optionally `always`, further `facts` and `numbers`.
        """
        import networkx

        return cls.of(networkx.node_link_data(graph, edges="edges"))

    @classmethod
    def of(cls, scene: SceneLike) -> Scene:
        """A scene from itself, a networkx graph, or node-link data."""
        if isinstance(scene, Scene):
            return scene
        if isinstance(scene, Mapping):
            return cls(_native.Scene(to_json(dict(scene))))
        if not hasattr(scene, "is_directed"):
            raise TypeError(f"expected a Scene, a networkx graph or node-link data, not {type(scene).__name__}")
        return cls.from_networkx(scene)

    def to_dict(self) -> dict[str, Any]:
        """The scene as node-link data."""
        data: dict[str, Any] = json.loads(self._native.json())
        return data

    def to_networkx(self) -> networkx.MultiDiGraph[str]:
        """The scene in the form that `from_networkx` takes. Two objects may be related in several ways."""
        import networkx

        return cast("networkx.MultiDiGraph[str]", networkx.node_link_graph(self.to_dict(), edges="edges"))

    @property
    def facts(self) -> frozenset[str]:
        """The facts that hold, such as `(on can table)`."""
        return frozenset(self._native.facts())

    @property
    def confidences(self) -> dict[str, float]:
        """The hidden facts, each with its probability. A node's `"fragile": 0.25` is among its attributes instead."""
        return self._native.confidences()

    @property
    def numbers(self) -> dict[str, float]:
        """All its numbers by name, such as `(battery)` and `(x can)`. A list gives `(box-0 can)` and so on."""
        return self._native.numbers()

    @property
    def attributes(self) -> dict[str, dict[str, Any]]:
        """For each object in order, its attributes by name. Each is a number, or a list of them."""
        return self._native.attributes()

    def holds(self, predicate: str, *arguments: str) -> bool:
        """Whether a fact is among its `facts`, as in `scene.holds("on", "can", "table")`."""
        return self._native.holds(predicate, arguments)

    def relation(self, predicate: str) -> list[tuple[str, ...]]:
        """The arguments of each of its facts of `predicate`."""
        return [tuple(arguments) for arguments in self._native.relation(predicate)]

    def number(self, function: str, *arguments: str) -> float:
        """One of its `numbers`, as in `scene.number("x", "can")`. It raises `KeyError` if there is none."""
        if (number := self._native.number(function, arguments)) is None:
            raise KeyError(text_of((function, *arguments)))
        return number

    def replace(
        self,
        *,
        add: Iterable[Term] = (),
        remove: Iterable[Term] = (),
        numbers: Mapping[Any, float] | None = None,
    ) -> Scene:
        """A copy with some facts added and removed, and some numbers set. Each is named by its text or by a tuple."""
        named = {text_of(term): number for term, number in (numbers or {}).items()}
        return Scene(self._native.replace(list(map(text_of, add)), list(map(text_of, remove)), named))

    def __reduce__(self) -> tuple[Any, ...]:
        return Scene.of, (self.to_dict(),)


def read_task(*files: FilePath, problem: str | None = None) -> tuple[Skills, Scene]:
    """Reads a domain and a problem or JSON scene in either order, one file with both, or a LIBERO task."""
    if not files:
        raise TypeError("give the task's files")
    skills, scene = _native.read_task(list(files), problem)
    return Skills(skills), Scene(scene)
