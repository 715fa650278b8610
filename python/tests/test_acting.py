import multiprocessing

import gymnasium
import networkx as nx
import numpy as np
import pytest

import subgoal
from subgoal import fixtures
from subgoal.gym import GymWorld

SKILLS = subgoal.Skills.from_pddl("""(define (domain rail) (:predicates (at ?p) (next ?p ?q))
    (:action go :parameters (?p ?q) :precondition (and (at ?p) (next ?p ?q)) :effect (and (at ?q) (not (at ?p)))))""")


class Rail(gymnasium.Env):
    """A cart on a rail with stops at 0, 1 and 2. It may be carried back once, at the step `setback`."""

    action_space = gymnasium.spaces.Box(-0.1, 0.1, (1,))

    def __init__(self, setback=None):
        self.setback = setback

    def reset(self, *, seed=None, options=None):
        self.at, self.steps = 0.0, 0
        return self.at, {}

    def step(self, action):
        self.steps += 1
        self.at = 0.0 if self.steps == self.setback else self.at + float(action[0])
        return self.at, 0.0, False, self.steps == 200, {"success": self.at >= 2}


def describe(at):
    scene = nx.DiGraph(goal="(at p2)")
    scene.add_edges_from([("p0", "p1"), ("p1", "p2")], relation="next")
    scene.nodes[f"p{int(max(at, 0))}"]["at"] = True
    return scene


def observe(at, wanted):
    return subgoal.Observation(wanted.skill, [int(wanted.arguments[1][1]) - at], extras={"camera": "a picture"})


class Forward:
    """It has no done signal, and gives up on a stop that is too far away."""

    def draw(self, observation, count, seed):
        assert observation.prompt in ("go p0 p1", "go p1 p2") and observation.extras["camera"] == "a picture"
        return np.full((4, 1), 0.5 if observation.features[0] <= 1.01 else 0.0)


def test_a_gymnasium_world_is_judged_by_its_own_flag_and_replanning_recovers():
    run = subgoal.Agent(SKILLS, Forward()).run(world := GymWorld(Rail(), describe, observe))
    assert (run.success, world.success, run.steps, run.replans) == (True, True, 20, 0)
    assert subgoal.Agent(SKILLS, Forward()).run(GymWorld(Rail(setback=15), describe, observe)).replans == 1
    run = subgoal.Agent(SKILLS, Forward(), replans=None).run(world := GymWorld(Rail(setback=15), describe, observe))
    assert (run.stop, world.success, run.steps) == ("cutoff", False, 200)


def test_a_time_limit_is_logged_as_no_failure_and_teaches_the_agent_nothing():
    class Brief(Rail):
        def step(self, action):
            at, reward, terminated, _, info = super().step(action)
            return at, reward, terminated, self.steps == 15, info

    agent, log = subgoal.Agent(SKILLS, Forward()), []
    runs = [agent.run(GymWorld(Brief(), describe, observe), log=log) for _ in range(12)]
    assert (runs[-1].stop, runs[-1].predicted, agent.mismatches) == ("cutoff", 1, [])
    assert (log[0]["end"], [step["subgoal"] for step in log[0]["steps"]]) == ("cutoff", ["(go p0 p1)"])


@pytest.mark.parametrize("step", ["0.01", "(stride)"])
def test_a_step_below_the_tolerance_is_achieved_only_once_it_is_made(step):
    skills = subgoal.Skills.from_pddl(f"""(define (domain dial) (:functions (x ?d) (stride))
        (:action turn :parameters (?d) :effect (and (increase (x ?d) {step}) (scale-up (stride) 1))))""")

    class Dial:
        x = 0.0

        def scene(self):
            graph = {"goal": "(>= (x Big-Dial) 0.03)", "numbers": {"(stride)": 0.01}}
            return {"graph": graph, "nodes": [{"id": "Big-Dial", "x": self.x, "shiny": True}]}

        def observe(self, wanted):
            assert wanted.arguments == ("Big-Dial",) and list(wanted.numbers) == ["(x Big-Dial)"]
            return subgoal.Observation("turn", [0])

        def act(self, action):
            self.x += 0.001

        def draw(self, observation, count, seed):
            return np.zeros((4, 1))

    run = subgoal.Agent(skills, Dial(), interval=1).run(Dial())
    achieved = [event for event in run.events if event["event"] == "achieved"]
    assert run.success and len(achieved) <= 6 and "`shiny`" in run.warnings[0]


@pytest.mark.parametrize(("setback", "limit", "is_won"), [(None, 200, True), (15, 25, False)])
def test_an_environment_may_tell_of_success_by_terminating(setback, limit, is_won):
    class Silent(Rail):
        def step(self, action):
            at, reward, _, _, info = super().step(action)
            return at, reward, info["success"], self.steps == limit, {}

    world = GymWorld(Silent(setback), describe, observe, terminates_at_goal=True)
    assert subgoal.Agent(SKILLS, Forward()).run(world).success == world.success == is_won


def test_the_loop_runs_on_a_domain_of_ones_own_with_a_monitor():
    class Stops:
        def status(self, stop):
            return "goal" if stop == 2 else "open"

        def subgoals(self, stop):
            return [stop + 1]

        def outcomes(self, stop, to):
            return [(to, 1.0)]

    class Steady:
        def draw(self, observation, count, seed):
            return np.full((count, 8, 1), 0.1)

        def done(self, observation):
            return observation.features[0] <= 0

    world = GymWorld(Rail(), int, lambda at, to: subgoal.Observation("go", [to - at]))
    gate = {"monitor": lambda now, then, chunk, step: step, "thresholds": subgoal.Thresholds(gap=3)}
    run = subgoal.Agent(Stops(), Steady(), **gate).run(world)
    assert run.success and any(event["event"] == "alarm" for event in run.events)


@pytest.mark.parametrize("part", ["scene", "observe", "act", "draw"])
def test_an_exception_in_the_world_or_the_policy_arrives_as_itself(part):
    world, policy = GymWorld(Rail(), describe, observe), Forward()
    setattr(policy if part == "draw" else world, part, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        subgoal.Agent(SKILLS, policy).run(world)


def demonstrations():
    for start in np.linspace(0.1, 1, 40):
        shown = subgoal.Demonstration()
        for left in np.arange(start, -0.5, -0.1):
            shown.add(subgoal.Observation("go", [left]), [0.1], done=left <= 0)
        yield shown


def test_a_policy_with_its_monitor_and_a_verifier_are_trained_from_python_data(tmp_path):
    trained = subgoal.train_policy(demonstrations(), chunk=4, steps=400, out=tmp_path)
    assert trained.report["demonstrations"] == 40
    policy, verifier = subgoal.FlowPolicy.load(tmp_path), subgoal.train_verifier(demonstrations(), chunk=4, steps=100)
    far = subgoal.Observation("go", [0.8])
    assert policy.draw(far, 3) == pytest.approx(np.full((3, 4, 1), 0.1), abs=0.03) and policy.done(far) < 0.1
    assert verifier.scores(far, [np.full((4, 1), speed) for speed in (0.02, 0.1, 0.5)]).argmax() == 1
    agent = subgoal.Agent(SKILLS, policy, interval=2, verifier=verifier)
    assert 0 < agent.calibrate(GymWorld(Rail(), describe, observe) for _ in range(10)).gap < 1
    assert agent.run(GymWorld(Rail(), describe, observe)).success


def test_a_value_network_learns_unstated_risk_from_python_episodes(tmp_path):
    def episode(number):
        steps = [{"subgoal": "(go p0 p1)", "scene": describe(1)}, {"subgoal": subgoal.Subgoal("go", ("p1", "p2"))}]
        if number % 4:
            steps[1]["facts"] = {"(at p2)"}
        return {"scene": describe(0), "steps": steps, "end": "goal" if number % 4 else "failure"}

    model = subgoal.train_value(SKILLS, map(episode, range(200)), steps=400, out=tmp_path)
    assert model.report["learned_risk"]
    assert subgoal.Planner(SKILLS, describe(0), model=tmp_path).plan().value == pytest.approx(0.75, abs=0.05)
    assert [it["end"] for it in subgoal.collect(SKILLS, [describe(0)], episodes=2)] == ["goal", "goal"]
    with pytest.raises(subgoal.InputError, match=r"episodes\[1\]"):
        subgoal.train_value(SKILLS, [episode(0), {"scene": describe(0)}])


def test_ctrl_c_stops_a_training(interrupted):
    with interrupted():
        subgoal.train_policy(demonstrations(), steps=10**9)


def test_the_shipped_networks_run_with_a_simulating_verifier_and_under_a_delay():
    ours = fixtures.shipped("plug-insertion")
    agent = subgoal.Agent(ours.skills, ours.rtc_policy, model=ours.model, verifier="simulate", chunk=16, delay=4)
    run = agent.run(fixtures.Simulation("plug-insertion"))
    assert run.success and run.stats["rollout_steps"] > 0


def test_settings_that_cannot_work_are_refused_before_anything_moves():
    for call in (
        lambda: subgoal.Agent(SKILLS, Forward(), delay=2, switching="rtc"),
        lambda: subgoal.Agent(SKILLS, Forward(), draws=0),
        lambda: subgoal.train_policy(demonstrations(), steps=0),
    ):
        with pytest.raises(subgoal.InputError):
            call()


def episode():
    return subgoal.Agent(SKILLS, Forward()).run(GymWorld(Rail(), describe, observe)).success


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_agent_in_a_forked_process_says_so_and_does_not_hang():
    assert episode()
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(subgoal.Error, match="spawn"):
        pool.apply_async(episode).get(60)
