"""System 1 on a server that speaks openpi's protocol. It needs the extra `subgoal[openpi]`."""

from __future__ import annotations

import contextlib
import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import msgpack
import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from ._native import Error, InputError
from ._parts import Floats, Observation

__all__ = ["RemotePolicy", "ServerError"]

# The most bytes in a reply.
MOST_BYTES = 64 << 20


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class ServerError(Error):
    """The policy server could not be reached, failed, went away, or sent something unusable."""


def _pack(value: Any) -> dict[bytes, Any]:
    """The keys are bytes, since that is how the server tells an array from a map."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind in "VOc":
        raise TypeError(f"openpi cannot carry {value!r}")
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": value.dtype.str}
    return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}


def _unpack(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" in entries:
        return np.frombuffer(entries[b"data"], entries[b"dtype"]).reshape(entries[b"shape"])
    return entries[b"data"] if b"__npgeneric__" in entries else entries


def _default_inputs(observation: Observation) -> Mapping[str, Any]:
    pixels = observation.images.pixels if observation.images else {}
    return {**pixels, **(observation.extras or {"state": np.asarray(observation.features, np.float32)})}


class RemotePolicy:
    """A `Policy` that sends each observation to a server, with the subgoal as `prompt` unless it has its own.

    After a `ServerError`, the next draw connects anew.

    Args:
        url: Such as `ws://localhost:8000`.
        inputs: From an observation to the entries that the server's model expects. Default: the observation's
            `extras`, or with none its features as `state`, and its `images` under their cameras' names.
        done: From an observation to the probability that its subgoal is done, since the protocol has no such signal.
            Default: a try ends as soon as the scene is the predicted one.
        timeout: The most seconds to connect, and for each reply. A server's first reply may take long to compile.
        api_key: Sent as openpi's own client sends it.

    Attributes:
        metadata: What the server said of itself.
    """

    def __init__(
        self,
        url: str,
        *,
        inputs: Callable[[Observation], Mapping[str, Any]] = _default_inputs,
        done: Callable[[Observation], float] | None = None,
        timeout: float = 60.0,
        api_key: str | None = None,
    ) -> None:
        self._url, self._inputs, self._timeout = url if "://" in url else f"ws://{url}", inputs, timeout
        if not timeout > 0:
            raise InputError(f"`timeout` is {timeout}, expected more than 0 seconds")
        api_key = api_key.strip() if api_key else None
        # The library's own complaint would quote the key.
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise InputError("the `api_key` has a character that no key can have")
        self._headers = {"Authorization": f"Api-Key {api_key}"} if api_key else None
        if done is not None:
            self.done = done
        self._connection: ClientConnection | None = None
        self._open = contextlib.ExitStack()
        self.metadata: dict[str, Any] = {}
        self._connect()

    def _failure(self, cause: object) -> ServerError:
        # A late reply would be taken for the next one's, so the connection is never used again.
        self.close()
        return ServerError(f"the policy server at {re.sub('//.*@', '//', self._url)} {cause}")

    def _connect(self) -> ClientConnection:
        if self._connection is None:
            try:
                # A server that is computing answers no ping.
                opening = connect(
                    self._url,
                    proxy=None if _is_local(self._url) else True,
                    compression=None,
                    additional_headers=self._headers,
                    open_timeout=self._timeout,
                    ping_interval=None,
                    close_timeout=1,
                    max_size=MOST_BYTES,
                )
                self._connection = self._open.enter_context(opening)
            except (OSError, WebSocketException) as error:
                raise self._failure(f"cannot be reached: {error}") from error
            self.metadata = self._exchange(self._connection, None)
        return self._connection

    def _exchange(self, connection: ClientConnection, request: bytes | None) -> dict[str, Any]:
        # Sending has no time-out of its own, and blocks for ever if the server stops reading.
        is_late = threading.Event()

        def cut() -> None:
            is_late.set()
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

        watchdog = threading.Timer(self._timeout, cut)
        watchdog.start()
        try:
            if request is not None:
                connection.send(request)
            reply = connection.recv()
        except (OSError, WebSocketException) as error:
            cause = f"did not answer within {self._timeout} s" if is_late.is_set() else f"went away: {error}"
            raise self._failure(cause) from error
        except BaseException:
            self.close()
            raise
        finally:
            watchdog.cancel()
        if isinstance(reply, str):
            raise self._failure(f"failed:\n{reply}")
        try:
            return dict(msgpack.unpackb(reply, object_hook=_unpack))
        except (ValueError, TypeError, KeyError) as error:
            raise self._failure(f"sent something that is no msgpack map: {error}") from error

    def draw(self, observation: Observation, count: int = 1, seed: int = 0) -> Floats:
        """Chunks as [count, steps, action], one request each. The protocol has no way to send `seed`."""
        request = msgpack.packb({"prompt": observation.prompt, **self._inputs(observation)}, default=_pack)
        chunks = []
        for _ in range(count):
            actions = self._exchange(self._connect(), request).get("actions")
            is_table = isinstance(actions, np.ndarray) and actions.ndim == 2 and actions.dtype.kind == "f"
            if actions is None or not is_table or actions.size == 0 or not np.isfinite(actions).all():
                raise self._failure("sent no `actions` as a finite array of steps by action")
            chunks.append(actions)
        return np.asarray(chunks, np.float32)

    def close(self) -> None:
        """Closes the connection."""
        self._connection = None
        self._open.close()

    def __enter__(self) -> RemotePolicy:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
