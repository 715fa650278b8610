"""Images, with a small encoder of random weights, and the defaults that training stores for the loop."""

import copy
import dataclasses
import json
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import subgoal

WIDTH, SIDE = 64, 28

SKILLS = subgoal.Skills.from_pddl("""(define (domain spot) (:predicates (free) (held))
  (:action grasp :parameters () :precondition (free) :effect (and (held) (not (free)))))""")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A DINOv2 of one layer, as Hugging Face lays it out."""
    layer = "encoder.layer.0."
    dense = dict.fromkeys([f"attention.attention.{it}" for it in ("query", "key", "value")], (WIDTH, WIDTH))
    dense |= {"attention.output.dense": (WIDTH, WIDTH), "mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    layers = {layer + name: shape for name, shape in (dense | {"norm1": (WIDTH,), "norm2": (WIDTH,)}).items()}
    layers |= {"layernorm": (WIDTH,), "embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14)}
    shapes = {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 1370, WIDTH)}
    shapes |= {f"{layer}layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        numbers = rng.normal(0, 0.05, shape).astype("<f4").tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + len(numbers)]}
        data += numbers
    folder, text = tmp_path_factory.mktemp("encoder"), json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


@pytest.fixture(scope="module")
def encoder(folder):
    return subgoal.Encoder(folder, size=SIDE, layers=1)


def picture(offset, side=SIDE):
    """A red glow, which is in the middle where the offset is 0."""
    image = np.zeros((side, side, 3), np.uint8)
    image[..., 0] = 255 * np.exp(-((np.linspace(-1, 1, side) - 0.7 * offset) ** 2) / 0.3)
    return image


class Spot:
    """A hand on a line. Its fingers take three steps to close, and meanwhile it is neither free nor holding."""

    def __init__(self, encoder, seed):
        self.encoder, self.offset, self.closed = encoder, np.random.default_rng(seed).uniform(-1, 1), 0

    def scene(self):
        facts = ["(free)"] if self.closed == 0 else ["(held)"] if self.closed >= 3 else []
        return {"directed": True, "graph": {"goal": "(held)", "facts": facts}, "nodes": [], "edges": []}

    def observe(self, wanted):
        images = self.encoder.encode({"wrist": picture(self.offset)})
        return subgoal.Observation("grasp", [min(self.closed, 3)], images=images)

    def act(self, action):
        self.offset -= 0.1 * np.clip(action[0], -1, 1)
        self.closed += action[1] > 0
        return "failed" if self.closed and abs(self.offset) > 0.1 else "open"

    def fork(self):
        return copy.copy(self)

    def expert(self, wanted):
        return [np.clip(5 * self.offset, -1, 1), 1 if abs(self.offset) < 0.04 else -1], self.closed >= 3


@pytest.fixture(scope="module")
def scenario(encoder):
    return SimpleNamespace(skills=SKILLS, world=lambda case: Spot(encoder, case.seed))


@pytest.fixture(scope="module")
def shown(scenario, tmp_path_factory):
    file = tmp_path_factory.mktemp("shown") / "spot.demos"
    subgoal.write_demonstrations(file, subgoal.record_demonstrations(scenario, episodes=100))
    return subgoal.read_demonstrations(file)


@pytest.fixture(scope="module")
def policy(shown):
    return subgoal.train_policy(shown, steps=600)


def test_a_policy_from_pixels_wins_with_default_settings_and_is_not_surprised_by_its_own_grasp(policy, encoder):
    agent = subgoal.Agent(SKILLS, policy, gate=False)
    runs = [agent.run(Spot(encoder, seed)) for seed in range(20)]
    assert sum(run.success and run.replans == 0 for run in runs) >= 18
    assert policy.report["trusted_actions"] < 16 and policy.report["switches"] == [1]


def test_the_gate_is_on_before_any_calibration_except_under_a_delay(policy):
    assert subgoal.Agent(SKILLS, policy).thresholds.gap == pytest.approx(policy.report["threshold"])
    assert subgoal.Agent(SKILLS, policy, delay=2).thresholds.gap == math.inf


def test_a_monitor_and_a_verifier_from_pixels_serve_a_policy_of_ones_own(shown, encoder, tmp_path):
    class Rightwards:
        def draw(self, observation, count, seed):
            assert observation.images.pixels["wrist"].shape == (SIDE, SIDE, 3)
            return np.tile([1.0, -1.0], (16, 1))

    report = subgoal.train_monitor(shown, chunk=16, steps=600, out=tmp_path).report
    agent = subgoal.Agent(SKILLS, Rightwards(), monitor=subgoal.LearnedMonitor.load(tmp_path), timeout=5, retries=0)
    assert agent.thresholds.gap == pytest.approx(report["threshold"])
    for offset, is_astray in [(0.95, False), (-0.5, True)]:
        world = Spot(encoder, 0)
        world.offset = offset
        assert any(event["event"] == "alarm" and event["step"] == 4 for event in agent.run(world).events) == is_astray

    right, left = subgoal.train_verifier(shown, chunk=4, steps=300).scores(
        Spot(encoder, 4).observe(None), [np.tile([way, -1], (4, 1)) for way in (1, -1)]
    )
    assert Spot(encoder, 4).offset > 0.5 and right > left


def test_the_features_follow_the_picture_at_any_resolution(encoder):
    small, large, other = (encoder.encode({"top": it}).features for it in (picture(0.5), picture(0.5, 90), picture(0)))
    assert small.shape == (2 * WIDTH,)
    assert np.abs(small - large).mean() < 0.2 * np.abs(small - other).mean()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"wrist": picture(0) / 255}, r"`wrist` is \[28, 28, 3\] of float64"),
        ({"wrist": picture(0).T}, r"is \[3, 28, 28\] of uint8"),
        ({}, "one or more cameras"),
        (picture(0), "names its cameras"),
    ],
)
def test_a_frame_that_is_no_rgb_is_refused(encoder, frame, message):
    with pytest.raises(subgoal.InputError, match=message):
        encoder.encode(frame)


def test_images_from_other_cameras_or_settings_are_refused(policy, encoder, folder):
    for images, message in [
        (encoder.encode({"top": picture(0)}), "other cameras"),
        (subgoal.Encoder(folder, size=42, layers=1).encode({"wrist": picture(0)}), "another encoder"),
        ({"wrist": picture(0)}, "come from an `Encoder`"),
    ]:
        with pytest.raises(subgoal.InputError, match=message):
            policy.draw(subgoal.Observation("grasp", [0], images=images))


def test_an_encoder_that_cannot_be_loaded_says_why(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for model, settings, message in [
        (folder, {"layers": 2}, "no DINOv2 with 2 layers"),
        (folder, {"size": 100}, "in steps of 14"),
        (folder / "none", {}, "cannot read"),
        ("facebook/dinov2-small", {}, r"needs `subgoal\[hub\]`"),
    ]:
        with pytest.raises(subgoal.InputError, match=message):
            subgoal.Encoder(model, **settings)


@pytest.mark.parametrize(("chunk", "worlds"), [(1, 30), (None, 5)])
def test_a_calibration_with_too_few_readings_of_the_gate_keeps_its_first_threshold(policy, encoder, chunk, worlds):
    agent = subgoal.Agent(SKILLS, dataclasses.replace(policy), chunk=chunk)
    found = agent.calibrate([Spot(encoder, seed) for seed in range(worlds)])
    assert found.gap == pytest.approx(policy.report["threshold"])


def test_short_chunks_do_not_make_a_verifier_simulate_the_try_again_and_again(policy, encoder):
    run = subgoal.Agent(SKILLS, policy, verifier="simulate", gate=False).run(Spot(encoder, 4))
    assert run.success and run.stats["policy"]["calls"] > 3 and run.stats["verifier"]["calls"] == 1
