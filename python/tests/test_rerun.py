import collections

import numpy as np
import pytest
import rerun as rr

import subgoal
import subgoal.rerun
from subgoal import fixtures


def agent_for(world, **options):
    ours = fixtures.shipped(world)
    return subgoal.Agent(ours.skills, ours.policy, model=ours.model, **options)


def logged(path, agent, world):
    """The run, and what Rerun reads back: for each entity and component, its steps and values."""
    rr.set_strict_mode(True)
    with rr.RecordingStream("test") as recording:
        recording.save(path)
        run = subgoal.rerun.run(agent, world, recording=recording)
    found = collections.defaultdict(list)
    for chunk in rr.chunk.RrdReader(path).stream():
        for row in chunk.to_record_batch().to_pylist():
            for component, value in row.items():
                if value is not None:
                    found[chunk.entity_path, component].append((row.get("step"), value))
    return run, found


def test_a_run_is_logged_with_its_solids_subgoals_values_and_triggers(tmp_path):
    def world():
        return fixtures.Simulation("drawer-packing", seed=2, disturb=True)

    agent = agent_for("drawer-packing", timeout=40, verifier="simulate", draws=2)
    run, found = logged(tmp_path / "a.rrd", agent, world())
    assert run.events == agent.run(world()).events

    def events(kind, field):
        return [(event["step"], [event[field]]) for event in run.events if event["event"] == kind]

    assert found["/value", "Scalars:scalars"] == events("planned", "value")
    assert found["/subgoal", "TextDocument:text"] == events("began", "subgoal")
    texts = [text for _, (text,) in found["/events", "TextLog:text"]]
    assert len(texts) == len(run.events)
    assert any(text.startswith("trigger: the subgoal timed out after 40 steps") for text in texts)
    for number, solid in enumerate(world().shapes()):
        ((_, [half_size]),) = found[f"/world/{number}", "Boxes3D:half_sizes"]
        assert np.allclose(half_size, np.ptp(solid.corners, axis=0) / 2)
        assert sorted(step for step, _ in found[f"/world/{number}", "Transform3D:translation"]) == [
            *range(run.steps + 1)
        ]


class Shove:
    """A world with no solids, whose scene has boxes. Three steps push a tin home."""

    skills = subgoal.Skills.from_pddl(
        "(define (domain d) (:predicates (home ?x)) (:action push :parameters (?x) :effect (home ?x)))"
    )
    x = 0

    def scene(self):
        tin = {"id": "tin", "home": self.x == 3, "box": [self.x, 0, 0, self.x + 1, 2, 4]}
        return {"graph": {"goal": "(home tin)"}, "nodes": [tin, {"id": "mat", "box": [0, 0, 4, 2]}], "edges": []}

    def observe(self, wanted):
        return subgoal.Observation("push")

    def draw(self, observation, count, seed):
        return [[1.0]]

    def act(self, action):
        self.x = min(3, self.x + 1)


def test_a_scenes_boxes_are_logged(tmp_path):
    run, found = logged(tmp_path / "a.rrd", subgoal.Agent(Shove.skills, Shove()), Shove())
    centres = [centre for _, (centre,) in found["/scene/boxes", "Boxes3D:centers"]]
    assert run.success and (centres[0], centres[-1]) == ([0.5, 1, 2], [3.5, 1, 2])
    assert found["/plane/boxes", "Boxes2D:labels"][0] == (0, ["mat"])


def test_events_arrive_while_the_episode_runs():
    world, heard = Shove(), []
    run = subgoal.Agent(world.skills, world).run(world, on_event=lambda event: heard.append((world.x, event["text"])))
    assert heard == [(0, "plan: P(goal) 1.00, 1 to go"), (0, "(push tin)"), (3, "achieved"), (3, "reached the goal")]
    assert len(run.events) == 4


def test_a_missing_recording_is_an_error():
    with pytest.raises(subgoal.InputError, match="no recording"):
        subgoal.rerun.run(subgoal.Agent(Shove.skills, Shove()), Shove())


def test_a_second_run_follows_the_first_on_the_timeline(tmp_path):
    with rr.RecordingStream("test", recording_id="twice") as recording:
        recording.save(tmp_path / "a.rrd")
        runs = [subgoal.rerun.run(subgoal.Agent(Shove.skills, Shove()), Shove(), recording=recording) for _ in range(2)]
    chunks = [it for it in rr.chunk.RrdReader(tmp_path / "a.rrd").stream() if it.entity_path == "/value"]
    assert [row["step"] for it in chunks for row in it.to_record_batch().to_pylist()] == [0, runs[0].steps + 1]
