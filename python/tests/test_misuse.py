"""Slips that could pass for answers, and outside interfaces that are not as one might think."""

import math

import gymnasium
import numpy as np
import pytest
from test_acting import SKILLS, Forward, Rail, describe, observe

import subgoal
from subgoal.gym import GymWorld
from subgoal.openpi import RemotePolicy


class Fares:
    def status(self, state):
        return state

    def subgoals(self, state):
        return ["taxi", "bus", "walk"]

    def outcomes(self, state, subgoal):
        return [("goal", 0.9), ("failed", 0.1)] if subgoal == "walk" else [("goal", 1.0)]

    def cost(self, state, subgoal):
        return {"taxi": 50, "bus": 3, "walk": 0}[subgoal]


def test_a_domain_of_ones_own_may_have_costs():
    cheapest, enough = (subgoal.Search(Fares()).plan("open", at_least=asked) for asked in (None, 0.8))
    assert (cheapest.subgoal, cheapest.cost, cheapest.reached) == ("bus", 3, None)
    assert (enough.subgoal, enough.cost, enough.reached) == ("walk", 0, True)


@pytest.mark.parametrize(("asked", "taken"), [(None, "bus"), (0.8, "walk")])
def test_an_agent_takes_the_cheapest_plan_that_is_likely_enough(asked, taken):
    class Steady:
        def draw(self, observation, count, seed):
            return np.full((1, 1), 0.1)

    world = GymWorld(Rail(), lambda at: "goal" if at >= 2 else "open", lambda at, _: subgoal.Observation("go", [at]))
    assert subgoal.Agent(Fares(), Steady(), at_least=asked).run(world).events[0]["plan"] == [taken]


@pytest.mark.parametrize(("method", "result"), [("outcomes", None), ("outcomes", []), ("cost", -1), ("cost", math.nan)])
def test_a_domain_that_returns_nonsense_is_refused(method, result):
    domain = Fares()
    setattr(domain, method, lambda *_: result)
    with pytest.raises(subgoal.InputError, match=method):
        subgoal.Search(domain).plan("open")


@pytest.mark.parametrize(("name", "value"), [("time", math.nan), ("budget", 1e3), ("budget", "9"), ("at_least", 95)])
def test_a_bad_limit_is_named(name, value):
    with pytest.raises(subgoal.InputError, match=f"`{name}`"):
        subgoal.Search(Fares()).plan("open", **{name: value})


def test_a_chunk_or_a_timeout_of_0_is_named():
    for name in ("chunk", "timeout"):
        with pytest.raises(subgoal.InputError, match=f"`{name}`"):
            subgoal.Agent(SKILLS, Forward(), **{name: 0})
    with pytest.raises(subgoal.InputError, match="`chunk`"):
        subgoal.train_policy([], chunk=0)
    with pytest.raises(subgoal.InputError, match="`timeout`"):
        RemotePolicy("ws://127.0.0.1:1", timeout=0)


def test_a_nan_from_done_is_refused():
    policy = Forward()
    policy.done = lambda _: math.nan
    with pytest.raises(subgoal.InputError, match="`done` gave NaN"):
        subgoal.Agent(SKILLS, policy).run(GymWorld(Rail(), describe, observe))


def test_a_demonstration_warns_that_it_drops_extras():
    with pytest.warns(UserWarning, match="image"):
        subgoal.Demonstration().add(subgoal.Observation("go", [0], extras={"image": np.zeros(3)}), [0])


class Renamed(Rail):
    def __init__(self, key):
        super().__init__()
        self.key = key

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, {self.key: info["success"]}


def test_success_is_read_under_either_name_and_never_made_up():
    subgoal.Agent(SKILLS, Forward()).run(world := GymWorld(Renamed("is_success"), describe, observe))
    assert world.success
    subgoal.Agent(SKILLS, Forward()).run(world := GymWorld(Renamed("solved"), describe, observe))
    with pytest.raises(KeyError, match="solved"):
        _ = world.success


def test_a_discrete_action_space_is_refused_by_name():
    with pytest.raises(subgoal.InputError, match="Discrete"):
        GymWorld(gymnasium.make("CartPole-v1"), describe, observe)


def test_a_cluster_is_joined_and_not_given_a_count_of_cores(monkeypatch):
    from subgoal import ray as ours

    calls = []
    monkeypatch.setattr(ours.ray, "init", lambda **given: calls.append(given))
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    for address in (None, "ray://other:10001"):
        with ours._connected(address, 4):
            pass
    assert calls == [{"address": "head:6379"}, {"address": "ray://other:10001"}]
