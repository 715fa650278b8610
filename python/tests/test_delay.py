import numpy as np
import pytest

import subgoal
from subgoal import fixtures

WORLD = "conveyor-picking"
OURS = fixtures.shipped(WORLD)


class Belts:
    name = "belts"
    skills = OURS.skills

    def world(self, case):
        return fixtures.Simulation(WORLD, seed=5, episode=case.episode)


class Line:
    """A point that is to reach 1. An action is a step."""

    def __init__(self):
        self.at, self.actions = 0.0, []

    def scene(self):
        return int(self.at >= 1)

    def observe(self, wanted):
        return subgoal.Observation("go", [1 - self.at])

    def act(self, action):
        self.at += action[0]
        self.actions.append(float(action[0]))

    def wait(self):
        pass


class Reach:
    def status(self, state):
        return "goal" if state else "open"

    def subgoals(self, state):
        return ["go"]

    def outcomes(self, state, wanted):
        return [(1, 1.0)]


class SteadyFlow:
    """Every chunk keeps one speed, which its first number decides."""

    shape, steps = (8, 1), 10

    def velocities(self, observation, points, time):
        speed = 0.02 + 0.01 * np.tanh(points[:, :1])
        return (speed - points) / (1 - time)


class Steady:
    def __init__(self, flow=None):
        self.flow = flow

    def draw(self, observation, count, seed):
        return np.full((8, 1), 0.01)


def test_paint_runs_a_flow_of_ones_own():
    world = Line()
    assert subgoal.Agent(Reach(), Steady(SteadyFlow()), chunk=4, delay=2, switching="paint").run(world).success
    assert world.actions[:6] == pytest.approx([0.01] * 6) and min(world.actions[6:]) > 0.011

    with pytest.raises(subgoal.InputError, match="has a `flow`"):
        subgoal.Agent(Reach(), Steady(), delay=2, switching="paint")
    broken = SteadyFlow()
    broken.velocities = lambda observation, points, time: [0.0]
    with pytest.raises(subgoal.InputError, match="expected \\(1, 8, 1\\)"):
        subgoal.Agent(Reach(), Steady(broken), chunk=4, delay=2, switching="paint").run(Line())


def test_a_corrector_is_a_function_or_a_head_trained_for_any_policy(tmp_path):
    run = subgoal.Agent(Reach(), Steady(), corrector=lambda now, then, chunk, step: chunk[step] * 25).run(Line())
    assert (run.success, run.steps) == (True, 4)

    shown = subgoal.Demonstration()
    for step in range(12):
        shown.add(subgoal.Observation("go", [1 - step / 10]), [0.1])
    subgoal.train_corrector(Steady(), [shown] * 20, steps=300, out=tmp_path)
    world = Line()
    subgoal.Agent(Reach(), Steady(), corrector=subgoal.CorrectionHead.load(tmp_path), delay=2).run(world)
    assert world.actions[:8] == pytest.approx([0.1] * 8, abs=0.02)


def test_the_shipped_head_bridges_a_delay_and_the_search_takes_time():
    timing = {"control_rate": 30, "search_rate": 500}
    agent = subgoal.Agent(
        OURS.skills, OURS.policy, model=OURS.model, corrector=OURS.corrector, delay=8, chunk=8, gate=False, **timing
    )
    runs = [agent.run(fixtures.Simulation(WORLD, seed=5, episode=episode)) for episode in range(4)]
    assert sum(run.success for run in runs) >= 3 and sum(run.stats["waited"] for run in runs) > 0


def test_a_verifier_learns_from_an_agents_rollouts():
    draws = subgoal.Agent(OURS.skills, OURS.policy, model=OURS.model, gate=False).rollouts(Belts(), episodes=3)
    world, shown = Belts().world(next(subgoal.cases("log", 1))), subgoal.Demonstration()
    for _ in range(4):
        shown.add(world.observe("(pick can1)" if "can1" in str(world.scene().facts) else "(pick carton1)"), [0] * 4)
    shown.add(subgoal.Observation("put-in", [0.1] * 10), [0.1] * 4)
    report = subgoal.train_verifier([shown], rollouts=draws, steps=5).report
    assert report["draws"] == len(draws) and 0 < report["mixed_draws"] <= len(draws)
