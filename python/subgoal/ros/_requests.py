"""The JSON on the node's topics: a request of `subgoal serve` in, and an answer of `subgoal plan --json` out."""

from __future__ import annotations

import difflib
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._native import InputError
from .._tasks import Scene
from .._worker import Answer, Request

MOST_CHARACTERS = 16 << 20


def is_number(value: object) -> bool:
    return type(value) in (int, float) and isinstance(value, int | float) and abs(value) <= sys.float_info.max


# Each key, with what it must be and the test for that.
KEYS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "id": ("a string or a whole number", lambda it: type(it) in (str, int)),
    "scene": ("a JSON scene", lambda it: isinstance(it, dict)),
    "facts": ("a list of facts", lambda it: isinstance(it, list) and all(isinstance(fact, str) for fact in it)),
    "numbers": ("an object of finite numbers", lambda it: isinstance(it, dict) and all(map(is_number, it.values()))),
    "did": ("a subgoal", lambda it: isinstance(it, str)),
    "saw": ("true or false", lambda it: isinstance(it, bool)),
    "horizon": ("a count of steps", lambda it: type(it) is int and 0 <= it < 2**32),
}


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is none of the `known` ones."""
    close = difflib.get_close_matches(name.lower(), known := list(known), 1)
    hint = f" (did you mean `{close[0]}`?)" if close else f"; the {kind}s are {', '.join(known)}"
    return InputError(f"unknown {kind} `{name}`{hint}")


def read_request(text: str, limits: Mapping[str, Any], *, is_first: bool, needs_sight: bool) -> Request:
    """The request in a message. A bad one has its `refusal`, and its `id` if that can be read."""
    repeated: list[str] = []

    def checked(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) < len(pairs):
            repeated.append(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return entries

    if len(text) > MOST_CHARACTERS:
        return Request(refusal=f"a request may have at most {MOST_CHARACTERS} characters")
    try:
        data = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=checked)
    except (ValueError, RecursionError) as error:
        return Request(refusal=f"the request is no JSON: {error}")
    if not isinstance(data, dict):
        return Request(refusal="expected an object with `facts` or `scene`")
    try:
        if repeated:
            raise InputError(f"the key `{repeated[0]}` is given twice")
        return request_of(data, limits, is_first, needs_sight)
    except (ValueError, RecursionError) as error:
        return Request(id=data["id"] if KEYS["id"][1](data.get("id")) else None, refusal=str(error))


def request_of(data: dict[str, Any], limits: Mapping[str, Any], is_first: bool, needs_sight: bool) -> Request:
    for key, value in data.items():
        if key not in KEYS:
            raise unknown("key", key, KEYS)
        if value is not None and not KEYS[key][1](value):
            raise InputError(f"`{key}` must be {KEYS[key][0]}")
    given = {key: value for key, value in data.items() if value is not None}
    if "saw" in given and "did" not in given:
        raise InputError("`saw` needs `did`, the subgoal that observed")
    if "horizon" in given:
        limits = {**limits, "horizon": given.pop("horizon")}
    elif "horizon" in limits and not is_first:
        raise InputError("the parameter `horizon` holds for the first request; give each later one its steps left")
    if "scene" in given and "facts" not in given:
        given["scene"] = Scene.of(given["scene"]).replace(numbers=given.pop("numbers", {}))
    elif "scene" in given or ("facts" not in given and needs_sight):
        raise InputError("expected either `facts` or `scene`")
    else:
        given.setdefault("facts", [])
    return Request(**given, limits=limits)


def write_answer(answer: Answer) -> str:
    head = {"id": answer.id, "current": answer.is_current, "final": answer.is_final}
    if answer.latest is None:
        return json.dumps(head | {"error": answer.error, "taken": answer.is_taken})
    return json.dumps(head | json.loads(answer.latest.json))
