"""Evaluations, planners of one's own, several scenarios and several processes."""

import csv
import math
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import subgoal

SKILLS = subgoal.Skills.from_pddl("""(define (domain doors) (:predicates (outside))
  (:action leave :parameters (?door) :effect (outside)))""")


class Hall:
    """A cart jams in the narrow one of two doors."""

    def __init__(self, narrow):
        self.narrow, self.door, self.at = narrow, None, 0.0

    def scene(self):
        nodes = [{"id": door, "width": 0.4 if door == self.narrow else 0.9} for door in ("left", "right")]
        return {"graph": {"goal": "(outside)", "facts": ["(outside)"] * (self.at >= 1)}, "nodes": nodes}

    def observe(self, wanted):
        (self.door,) = wanted.arguments
        return subgoal.Observation("leave", [self.at])

    def act(self, action):
        self.at += float(action[0])
        return "failed" if self.at > 0.5 and self.door == self.narrow else "open"

    def expert(self, wanted):
        return [0.25], self.at >= 1


class Roll:
    def draw(self, observation, count, seed):
        return np.full((4, 1), 0.25)


class Doors:
    skills, policy = SKILLS, Roll()

    def __init__(self, name="doors"):
        self.name, self.cases = name, []

    def world(self, case):
        self.cases.append(case)
        return Hall(["left", "right"][case.seed % 2])

    def rule(self, scene):
        return [subgoal.Call("leave", [max(scene.attributes, key=lambda door: scene.number("width", door))])]

    def difficulty(self, scene):
        return "left width", scene.number("width", "left")


def test_an_evaluation_plays_the_test_cases_and_says_how_true_the_predictions_were():
    doors, agent = Doors(), subgoal.Agent(SKILLS, Roll())
    results = agent.evaluate(doors, episodes=40, seed=3, split="unseen")
    assert doors.cases == list(subgoal.cases("test", 40, seed=3, split="unseen"))
    wins = [agent.run(Doors().world(case), seed=case.agent_seed).success for case in doors.cases]
    assert [it.success for it in results.episodes] == wins and results.rate == subgoal.Rate.of(wins)
    assert results.endings == {"goal": sum(wins), "failed": 40 - sum(wins)}
    predicted = [it.predicted for it in results.episodes]
    assert predicted[0] == 1 and results.calibration.predicted == pytest.approx(sum(predicted) / 40)
    assert abs(predicted[-1] - sum(wins) / 40) < 0.15
    assert f"{sum(wins)} of 40" in str(results)


def test_an_evaluation_goes_on_after_a_stop_and_refuses_the_folder_of_another(tmp_path):
    doors, agent = Doors(), subgoal.Agent(SKILLS, Roll())

    def stop(outcome):
        if outcome.episode == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agent.evaluate(doors, episodes=6, out=tmp_path, progress=stop)
    results = agent.evaluate(doors, episodes=6, out=tmp_path)
    assert [case.episode for case in doors.cases] == [it.episode for it in results.episodes] == list(range(6))
    for options in ({"timeout": 9}, {"width": 1}, {"planner": lambda scene, seed: None}):
        with pytest.raises(subgoal.InputError, match="give another folder"):
            subgoal.Agent(SKILLS, Roll(), **options).evaluate(doors, episodes=6, out=tmp_path)


def test_a_recording_of_version_1_is_read_with_nothing_played_again():
    doors, folder = Doors(), Path(__file__).with_name("version-1") / "recording"
    shown = subgoal.record_demonstrations(doors, episodes=3, out=folder)
    episodes = subgoal.Agent(SKILLS, Roll()).record(doors, episodes=3, out=folder)
    assert (len(shown), [it["end"] for it in episodes], doors.cases) == (1, ["failure", "goal", "goal"], [])


def test_a_worlds_own_flag_judges_the_episode():
    class Strict(Doors):
        def world(self, case):
            world = Hall(None)
            world.succeeded = lambda: case.episode == 1
            return world

    results = subgoal.Agent(SKILLS, Roll()).evaluate(Strict(), episodes=3)
    assert [(it.success, it.ending) for it in results.episodes] == [(False, "goal"), (True, "goal"), (False, "goal")]


def test_a_planner_of_ones_own_runs_in_the_loop_and_predicts_nothing():
    def agent(planner):
        return subgoal.Agent(SKILLS, Roll(), planner=planner)

    by_rule = agent(lambda scene, seed: Doors().rule(scene))
    results = by_rule.evaluate(Doors(), episodes=10)
    assert (results.rate.hits, results.calibration, results.episodes[0].predicted) == (10, None, None)
    assert math.isnan(by_rule.run(Hall("left")).predicted)
    assert agent(lambda scene, seed: None).run(Hall("left")).stop == "no-plan"
    for plan, cause in [(["(leave lift)"], "no object `lift`"), ("(leave left)", "a list of subgoals")]:
        with pytest.raises(subgoal.InputError, match=cause):
            agent(lambda scene, seed, plan=plan: plan).run(Hall("left"))


def test_a_written_rule_is_studied_and_processes_give_the_same_cells(tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text("""episodes = 12
tasks = [{ world = "doors" }]
variants = [{ name = "search" }, { name = "rule", search = "rule" }]""")
    doors, wins = Doors(), []
    for out, options in [("here", {}), ("apart", {"processes": 2})]:
        doors.cases.clear()
        subgoal.run_study(spec, tmp_path / out, scenarios=[doors], **options)
        assert bool(doors.cases) == (out == "here")
        with open(tmp_path / out / "results.csv") as table:
            wins.append([int(row["successes"]) for row in csv.DictReader(table)])
    assert wins[0] == wins[1] and wins[0][0] < 12 == wins[0][1]
    assert "left width" in (tmp_path / "apart/report.html").read_text()


def test_several_scenarios_take_turns_to_improve_a_model(tmp_path):
    both = [Doors("one"), Doors("other")]
    model = subgoal.improve(both, Roll(), rounds=0, episodes=120, steps=200, threads=1, out=tmp_path / "both")
    assert [sum(case.purpose == "log" for case in it.cases) for it in both] == [60, 60]
    assert subgoal.Agent(SKILLS, Roll(), model=model).evaluate(Doors(), episodes=20).rate.hits == 20

    both[1].skills = subgoal.Skills.from_pddl("(define (domain doors) (:predicates (outside)))")
    with pytest.raises(subgoal.InputError, match="different skills"):
        subgoal.improve(both, Roll(), rounds=0, episodes=4, out=tmp_path / "unlike")


def test_threads_move_the_search_and_leave_the_world_on_the_calling_thread():
    seen = {}

    def evaluator(states, subgoals):
        seen["search"] = threading.get_ident()
        return np.ones(len(states))

    def first(wanted, observe=Hall.observe):
        seen["world"] = threading.get_ident()
        return observe(world, wanted)

    world = Hall(None)
    world.observe = first
    assert subgoal.Agent(SKILLS, Roll(), evaluator=evaluator, threads=1, replan=False).run(world).success
    assert seen["world"] == threading.get_ident() != seen["search"]
    shown = [subgoal.record_demonstrations(Doors(), episodes=9, threads=threads) for threads in (1, 3)]
    assert [it._steps for it in shown[0]] == [it._steps for it in shown[1]] != []


def test_subgoals_and_numbers_are_structured():
    skills = subgoal.Skills.from_pddl("""(define (domain line) (:predicates (on ?a ?b)) (:functions (x ?a))
      (:action slide :parameters (?a ?b) :control (?to) :precondition (and (on ?a ?b) (>= ?to 0) (<= ?to 9))
        :effect (assign (x ?a) ?to)))""")
    nodes = [{"id": "can", "x": 1, "box": [0, 1]}, {"id": 7, "x": 0}]
    edges = [{"source": "can", "target": 7, "relation": "on"}]
    scene = subgoal.Scene.of({"graph": {"goal": "(= (x can) 3)"}, "nodes": nodes, "edges": edges})
    call = subgoal.Planner(skills, scene).plan(budget=50).subgoal
    for it in (call, pickle.loads(pickle.dumps(call))):
        assert (it, it.skill, it.arguments, it.control) == ("(slide can 7 3)", "slide", ("can", "7"), (3.0,))

    assert scene.attributes == {"can": {"x": 1, "box": [0, 1]}, "7": {"x": 0}}
    assert (
        scene.relation("ON") == [("can", "7")] and scene.holds("on", "Can", "7") and scene.number("box-1", "can") == 1
    )
    moved = scene.replace(remove=[("on", "can", "7")], numbers={("x", "can"): 2})
    assert moved.number("x", "can") == 2 and not moved.holds("on", "can", "7")
    with pytest.raises(KeyError, match="y can"):
        scene.number("y", "can")


def test_stored_results_are_not_taken_for_those_of_other_parameters(tmp_path):
    def scenario(narrow, by_attribute):
        class Fixed(Doors):
            def world(self, case):
                self.cases.append(case)
                return Hall(self.narrow if by_attribute else narrow)

        made = Fixed()
        made.narrow = narrow if by_attribute else None
        return made

    agent = subgoal.Agent(SKILLS, Roll())
    (spec := tmp_path / "spec.toml").write_text('episodes = 4\ntasks = [{ world = "doors" }]')
    for by_attribute in (True, False):
        out, first = tmp_path / str(by_attribute), scenario("left", by_attribute)
        jobs = [
            lambda it, out=out: agent.record(it, episodes=3, out=out),
            lambda it, out=out: subgoal.record_demonstrations(it, episodes=3, out=out),
            lambda it, out=out: agent.evaluate(it, episodes=3, out=out),
        ]
        subgoal.run_study(spec, out, scenarios=[first])
        for job in jobs:
            job(first)
            job(again := scenario("left", by_attribute))
            assert again.cases == []
            with pytest.raises(subgoal.InputError, match="give another folder"):
                job(scenario("right", by_attribute))
        studies = [subgoal.Study(spec, out, scenarios=[it]) for it in (first, scenario("right", by_attribute))]
        assert [study.missing() for study in studies] == [[], [0]]
