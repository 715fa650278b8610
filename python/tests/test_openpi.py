"""The remote policy against a server on loopback that uses openpi-client's own codec."""

import contextlib
import socket
import threading

import numpy as np
import pytest
from openpi_client import msgpack_numpy
from websockets.sync.server import serve

import subgoal
from subgoal import fixtures
from subgoal.openpi import RemotePolicy, ServerError

NOW = subgoal.Observation("pick", [1, 2], prompt="pick can")


@contextlib.contextmanager
def serving(infer):
    def handle(connection):
        connection.send(msgpack_numpy.packb({"model": "ours", "horizon": np.int64(64)}))
        for request in connection:
            try:
                connection.send(msgpack_numpy.packb(infer(msgpack_numpy.unpackb(request), connection)))
            except ValueError as error:
                connection.send(f"Traceback: {error}")
                connection.close(1011)

    with serve(handle, "127.0.0.1", 0, compression=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_our_flow_policy_behind_the_protocol_carries_out_the_chosen_subgoals():
    ours, prompts = fixtures.shipped("plug-insertion"), []

    def infer(request, _):
        prompts.append(request["prompt"])
        now = subgoal.Observation(request["prompt"].split()[0], request["state"], origin=request["origin"])
        return {"actions": ours.policy.draw(now, seed=len(prompts))[0].astype("<f8")}

    def inputs(observation):
        return {"state": observation.features, "origin": observation.origin}

    with serving(infer) as url, RemotePolicy(url, inputs=inputs, done=ours.policy.done) as policy:
        assert policy.metadata == {"model": "ours", "horizon": 64}
        run = subgoal.Agent(ours.skills, policy, model=ours.model).run(fixtures.Simulation("plug-insertion", episode=1))
    assert run.success
    assert {f"({prompt})" for prompt in prompts} == {it["subgoal"] for it in run.events if it["event"] == "began"}


def test_images_and_scalars_arrive_as_arrays():
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3).transpose(1, 0, 2)

    def infer(request, _):
        assert (request["image"] == image).all() and request["grip"] == np.float32(0.5)
        return {"actions": np.ones((5, 2), "<f4")}

    with serving(infer) as url, RemotePolicy(url) as policy:
        assert policy.draw(subgoal.Observation("", extras={"image": image, "grip": np.float32(0.5)}), 3).shape == (
            3,
            5,
            2,
        )


def fail(*_):
    raise ValueError("out of memory")


@pytest.mark.parametrize(
    ("misbehave", "cause"),
    [
        (fail, "failed:\nTraceback: out of memory"),
        (lambda connection: connection.socket.shutdown(socket.SHUT_RDWR), "went away"),
        (lambda connection: connection.recv(), "did not answer within 2 s"),
        (lambda connection: connection.send(b"\xc1"), "no msgpack map"),
        (lambda _: {"actions": np.array([[np.nan]])}, "no `actions`"),
        (lambda _: {}, "no `actions`"),
    ],
)
def test_a_failing_server_gives_a_clear_error_and_the_next_draw_connects_anew(misbehave, cause):
    turns = iter([misbehave, lambda _: {"actions": np.ones((1, 1))}])
    with serving(lambda _, connection: next(turns)(connection)) as url, RemotePolicy(url, timeout=2) as policy:
        with pytest.raises(ServerError, match=cause):
            policy.draw(NOW)
        assert policy.draw(NOW).tolist() == [[[1]]]


def test_a_server_that_is_not_there_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ServerError, match="ws://127.0.0.1:.* cannot be reached"):
            RemotePolicy(f"127.0.0.1:{unused.getsockname()[1]}")


def test_no_error_shows_a_key_or_a_password():
    with pytest.raises(subgoal.InputError) as caught:
        RemotePolicy("127.0.0.1:1", api_key="sec\nret")
    assert "sec" not in str(caught.value)
    with serving(fail) as url, RemotePolicy(url.replace("//", "//me:secret@")) as policy:
        with pytest.raises(ServerError, match=f"at {url} failed"):
            policy.draw(NOW)


def test_a_prompt_among_the_extras_is_kept():
    def infer(request, _):
        assert request["prompt"] == "put the can away"
        return {"actions": np.ones((5, 2), "<f4")}

    with serving(infer) as url, RemotePolicy(url) as policy:
        now = subgoal.Observation("pick", prompt="pick can", extras={"prompt": "put the can away"})
        assert policy.draw(now).shape == (1, 5, 2)
