"""What tells a scenario, or a part of an agent, from another of its name, so that stored results are its own."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import numbers
import os
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._tasks import Skills

# Beyond so many containers and objects within each other, nothing counts.
DEEPEST = 8

# The entries of a class's namespace that Python and `abc` keep there.
BOOKKEEPING = ("__", "_abc_", "_is_protocol")


def _digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode(errors="replace") if isinstance(text, str) else text).hexdigest()[:16]


def definition(part: Any) -> Any:
    """The function that `part` is, or else its class."""
    if isinstance(part, functools.partial):
        return definition(part.func)
    return part if inspect.isroutine(part) else type(part)


def source_digest(part: object) -> str:
    """A digest of the file that defines `part`. One from a prompt or a notebook has none."""
    with contextlib.suppress(OSError, TypeError), open(inspect.getfile(definition(part)), "rb") as file:
        return _digest(file.read())
    return ""


def _described(value: Any, module: str, depth: int = 0) -> str:
    """Plain data in full, and so an object of a data class or a class from `module`. Others go by their class."""
    inner = functools.partial(_described, module=module, depth=depth + 1)
    if value is None or isinstance(value, numbers.Number | str | bytes | enum.Enum | os.PathLike | range):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return f"{value.shape}{_digest(value.tobytes())}"
    if isinstance(value, Skills):
        return str(value._native.fingerprint())
    if inspect.isroutine(value) or inspect.isclass(value):
        return str(getattr(value, "__qualname__", ""))
    if depth < DEEPEST:
        if isinstance(value, Mapping):
            return f"{{{','.join(sorted(map(inner, value.items())))}}}"
        if isinstance(value, set | frozenset):
            return f"{{{','.join(sorted(map(inner, value)))}}}"
        if isinstance(value, list | tuple):
            return f"[{','.join(map(inner, value))}]"
        if isinstance(value, functools.partial):
            return inner([value.func, value.args, value.keywords])
        if dataclasses.is_dataclass(value) or type(value).__module__ in (module, "types", "argparse"):
            return type(value).__qualname__ + inner(_attributes(value))
    return type(value).__qualname__


def _attributes(value: Any) -> dict[str, Any]:
    slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
    own = {name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)}
    return own | dict(getattr(value, "__dict__", {}))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _codes(inner)


class _Reach:
    """The values that a part can read: its attributes, and what the code of its module names on the way from it."""

    def __init__(self, part: Any) -> None:
        self.module: str = getattr(definition(part), "__module__", "")
        self.values: dict[str, Any] = {}
        self.code: list[object] = []
        self._seen: set[int] = set()
        if isinstance(part, functools.partial):
            self._add("partial", part)
        for name, value in _attributes(getattr(part, "__self__", part)).items():
            self._add(name, value)
        self._follow(definition(part))

    def _add(self, name: str, value: Any) -> None:
        if not (inspect.ismodule(value) or isinstance(value, Skills) or self._follow(value)):
            self.values[name] = value

    def _follow(self, value: Any) -> bool:
        """Takes in what a function or a class of the module reads, and returns whether `value` is code."""
        value = value.fget if isinstance(value, property) else getattr(value, "__func__", value)
        if not (inspect.isroutine(value) or inspect.isclass(value) or inspect.isdatadescriptor(value)):
            return False
        if getattr(value, "__module__", None) != self.module or id(value) in self._seen:
            return True
        self._seen.add(id(value))
        if inspect.isclass(value):
            for base in value.__bases__:
                self._follow(base)
            for name, member in vars(value).items():
                if inspect.isfunction(member) or not name.startswith(BOOKKEEPING):
                    self._add(f"{value.__name__}.{name}", member)
        elif inspect.isfunction(value):
            own, codes = value.__qualname__, list(_codes(value.__code__))
            self.code += [(own, it.co_code, it.co_names, it.co_consts) for it in codes]
            for name in {name for code in codes for name in code.co_names} & value.__globals__.keys():
                self._add(f"global {name}", value.__globals__[name])
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):
                    self._add(f"{own} {name}", cell.cell_contents)
            if value.__defaults__ or value.__kwdefaults__:
                self.values[f"{own} defaults"] = [value.__defaults__, value.__kwdefaults__]
        return True

    def described(self) -> dict[str, str]:
        return {name: _digest(_described(value, self.module)) for name, value in self.values.items()}


# For each kind of part, the values that playing changes, such as a count or a cache, as they were before it first did.
_STATE: dict[str, dict[str, str | None]] = {}


class Parameters:
    """The values that decide what a scenario or a part of an agent does."""

    def __init__(self, part: object) -> None:
        self._part, self._first = part, _Reach(part).described()
        self._kind = f"{definition(part).__module__} {definition(part).__qualname__}"

    def note_state(self) -> None:
        """Call it while the part is in play. Whatever has changed by then is state, and no parameter."""
        now, state = _Reach(self._part).described(), _STATE.setdefault(self._kind, {})
        for name in now.keys() | self._first.keys():
            if now.get(name) != self._first.get(name):
                state.setdefault(name, self._first.get(name))

    def digest(self) -> str:
        """It is empty if there are none."""
        given = sorted((name, it) for name, it in (self._first | _STATE.get(self._kind, {})).items() if it is not None)
        return _digest(str(given)) if given else ""


def definition_digest(part: object) -> str:
    """Of the parameters of `part` and the code that it runs, but not of the rest of its file."""
    reach = _Reach(part)
    return _digest(str(sorted(_described(it, reach.module) for it in reach.code)) + Parameters(part).digest())
