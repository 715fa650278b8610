import multiprocessing
import pickle
import random
import re
import subprocess
import sys
import threading
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import subgoal

TRAY = 0.92 * (0.9 / 0.909) ** 2

# Forty switches with a goal that the relaxation reaches and no plan does, so no search of it ends.
ENDLESS = f"""(define (domain d) (:predicates (up ?x) (down ?x) (won))
  (:action raise :parameters (?x) :effect (and (up ?x) (not (down ?x))))
  (:action lower :parameters (?x) :effect (and (down ?x) (not (up ?x))))
  (:action win :parameters (?x) :precondition (and (up ?x) (down ?x)) :effect (won)))
  (define (problem p) (:objects {" ".join(f"s{n}" for n in range(40))}) (:goal (won)))"""


def endless(**options):
    return subgoal.Planner(subgoal.Skills.from_pddl(ENDLESS), subgoal.Scene.from_pddl(ENDLESS), **options)


class Stones:
    """Three stones. A step slips one time in ten; a leap to the far bank fails one time in two."""

    def status(self, state):
        return {None: "failed", ("stone", 3): "goal"}.get(state, "open")

    def subgoals(self, state):
        return ["leap", frozenset({"step"})]

    def outcomes(self, state, move):
        return [(("stone", 3), 0.5), (None, 0.5)] if move == "leap" else [(("stone", state[1] + 1), 0.9), (None, 0.1)]


START, STEP = ("stone", 0), frozenset({"step"})


class Line:
    def status(self, state):
        return "open"

    def subgoals(self, state):
        return (0, 1)

    def outcomes(self, state, move):
        return [((2 * state + move) % (2**61 - 1), 1.0)]


def test_the_examples_in_the_readme_and_the_manual_run(tmp_path):
    root = Path(__file__).parents[2]
    for page in ("README.md", "docs/python.md"):
        code = "\n".join(re.findall(r"```python\n(.*?)```", (root / page).read_text(), re.S))
        assert "subgoal." in code
        subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, check=True)


def test_plan_gives_the_fields_of_the_contract(tasks):
    decision = subgoal.plan(tasks / "tray.pddl", width="auto", time=60)
    assert (decision.stop, decision.certified, decision.subgoal) == ("proved", True, decision.plan[0])
    assert [decision.lower, decision.value, decision.upper] == pytest.approx([TRAY] * 3, abs=1e-6)
    assert decision.candidates[0].subgoal == decision.subgoal and decision.candidates[0].add
    assert subgoal.plan(tasks / "tray.pddl", horizon=1).value < 0.6
    assert subgoal.plan(tasks / "stacking.pddl", tasks / "stacking-7.pddl", budget=3).stop == "budget"


def test_a_planner_keeps_its_search_and_takes_networkx_scenes(tasks):
    skills, scene = subgoal.read_task(tasks / "stacking.pddl", tasks / "stacking-3.json")
    graph = scene.to_networkx()
    assert graph.nodes["anvil"]["heavy"] and graph.has_edge("eggs", "books")
    graph.nodes["anvil"].update(height=np.float32(0.25), box=np.arange(4.0), clear=np.False_)
    again = pickle.loads(pickle.dumps(subgoal.Scene.from_networkx(graph)))
    assert again.facts == scene.facts and again.to_networkx().nodes["anvil"]["box"] == [0, 1, 2, 3]

    planner = subgoal.Planner(skills, graph)
    first = planner.plan()
    changeable = {fact for fact in scene.facts if not fact.startswith(("(heavy", "(fragile"))}
    planner.observe_facts(changeable - set(first.candidates[0].remove) | set(first.candidates[0].add))
    second = planner.plan()
    assert second.stats["reused"] > 0 and second.plan == first.plan[1:]
    planner.observe(graph)
    assert planner.plan().value == pytest.approx(first.value)


def test_bad_input_is_an_input_error_and_a_slip_is_a_warning(tasks):
    skills = subgoal.Skills.read(tasks / "stacking.pddl")
    for call, cause in [
        (lambda: subgoal.plan("missing.pddl"), "missing.pddl"),
        (lambda: subgoal.plan(tasks / "tray.pddl", width=0), "no width"),
        (lambda: subgoal.plan(tasks / "tray.pddl", time=-1), "`time`"),
        (lambda: subgoal.Planner(skills, nx.DiGraph(goal="(crushd)")), "did you mean `crushed`"),
        (lambda: subgoal.Scene.of(nx.Graph([(1, 2)])), "undirected"),
    ]:
        with pytest.raises(subgoal.InputError, match=cause):
            call()
    with pytest.warns(UserWarning, match="unknown predicate `shiny`"):
        subgoal.Planner(skills, {"graph": {"goal": "(crushed)"}, "nodes": [{"id": "a", "shiny": True}]})


def test_a_domain_of_any_hashable_states_is_proved():
    search = subgoal.Search(Stones())
    decision = search.plan(START)
    assert (decision.stop, decision.plan, decision.value) == ("proved", [STEP] * 3, pytest.approx(0.729))
    assert search.plan(("stone", 1)).expansions == 0


def test_a_simulator_gives_an_estimate_and_a_proposer_an_open_bound():
    class Sampled:
        status, subgoals = Stones.status, Stones.subgoals

        def sample(self, state, move, seed):
            return random.Random(seed).choices(*zip(*Stones().outcomes(state, move), strict=True))[0]

    decision = subgoal.Search(Sampled()).plan(START, budget=5000)
    assert not decision.certified and decision.subgoal == STEP and decision.value == pytest.approx(0.729, abs=0.1)

    asked = []

    def proposer(state, k, known, seed):
        asked.append(k)
        return ["leap"]

    decision = subgoal.Search(Stones(), proposer=proposer, width=3).plan(START)
    assert (asked[0], decision.subgoal, decision.lower, decision.upper) == (3, "leap", 0.5, 1.0)


def test_an_evaluator_gets_whole_batches_on_the_calling_thread_and_its_rows_steer():
    calls = []

    def evaluator(states, subgoals):
        calls.append((len(states), threading.get_ident()))
        table = np.array([[0.1, 0.9, 7] if state % 2 else [0.9, 0.1, 7] for state in states]).T.copy().T
        return subgoal.Evaluation(np.full((len(states), 1), 0.9), subgoal_values=table)

    assert subgoal.Search(Line(), evaluator=evaluator, width=1).plan(2, budget=4).plan[:3] == [0, 0, 0]
    decision = subgoal.Search(Line(), evaluator=evaluator, batch=8).plan(3, budget=200)
    assert decision.subgoal == 1 and max(calls) == (8, threading.get_ident())


def test_an_evaluator_and_a_proposer_work_on_scene_graphs(tasks):
    seen = []

    def evaluator(states, subgoals):
        seen.append((states[0], subgoals[0]))
        return np.full(len(states), 0.25)

    assert subgoal.plan(tasks / "tray.pddl", evaluator=evaluator, budget=1).calibrated
    assert "(on-counter glass)" in seen[0][0] and "(lay-cloth)" in seen[0][1]
    assert subgoal.plan(tasks / "tray.pddl", evaluator=evaluator).value == pytest.approx(TRAY)

    def proposer(state, k, known, seed):
        return ["(fly)", "Carry-by-hand bowl", "(carry-by-hand glass)", "(carry-by-hand plate)"]

    decision = subgoal.plan(tasks / "tray.pddl", proposer=proposer, width=1)
    assert decision.subgoal == "(carry-by-hand bowl)" and decision.lower == pytest.approx(0.92**3)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([0.5, 0.5], "shape"),
        ([np.nan], "NaN"),
        ([1.5], "probability"),
        (subgoal.Evaluation([1], priors=[[1]]), "shape"),
    ],
)
def test_an_unusable_evaluation_is_named(answer, cause):
    with pytest.raises(subgoal.InputError, match=cause):
        subgoal.Search(Stones(), evaluator=lambda *_: answer).plan(START)


class Mine(Exception):
    pass


@pytest.mark.parametrize("part", ["status", "subgoals", "outcomes", "evaluator", "proposer"])
def test_an_exception_in_a_callback_arrives_as_itself(part, tasks):
    mine, domain = Mine(), Stones()

    def fail(*_):
        raise mine

    options = {part: fail} if part in ("evaluator", "proposer") else setattr(domain, part, fail) or {}
    with pytest.raises(Mine) as caught:
        subgoal.Search(domain, **options).plan(START)
    assert caught.value is mine
    if options:
        with pytest.raises(Mine):
            subgoal.plan(tasks / "tray.pddl", **options)
    assert subgoal.Search(Stones()).plan(START).stop == "proved"


def test_ctrl_c_stops_every_kind_of_search_and_leaves_it_usable(interrupted):
    for planner in (endless(), endless(evaluator=lambda states, _: np.ones(len(states)))):
        with interrupted():
            planner.plan(time=float("inf"), memory=1 << 14)
        assert planner.plan(budget=5).expansions == 5
    with interrupted():
        subgoal.Search(Line()).plan(1, time=float("inf"), memory=1 << 14)


def test_a_search_releases_the_gil_and_a_second_thread_cancels_it_or_waits_its_turn():
    planner, decisions = endless(), []
    searching = threading.Thread(target=lambda: decisions.append(planner.plan(time=float("inf"), memory=1 << 14)))
    searching.start()
    forgetting = threading.Thread(target=lambda: decisions.append(planner.forget()))
    threading.Event().wait(0.2)
    forgetting.start()
    while searching.is_alive():
        planner.cancel()
        searching.join(0.05)
    forgetting.join()
    assert sorted(getattr(it, "stop", "forgot") for it in decisions) == ["cancelled", "forgot"]
    assert planner.plan(budget=5).expansions == 5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_can_plan(tasks):
    subgoal.plan(tasks / "tray.pddl")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(subgoal.plan, [tasks / "tray.pddl"]).get(60).value == pytest.approx(TRAY)


def test_many_scenes_get_what_each_would_alone():
    tasks = Path(__file__).parents[2] / "fixtures/tasks"
    read = [subgoal.read_task(tasks / "stacking.pddl", tasks / it) for it in ("stacking-3.json", "stacking-7.pddl")]
    skills, scenes = read[0][0], [it[1] for it in read] * 2
    for options in ({}, {"evaluator": lambda states, _: np.array([1 / len(it) for it in states]), "width": 3}):
        alone = [subgoal.Planner(skills, it, **options).plan(budget=50) for it in scenes]
        many = subgoal.plan_many(skills, scenes, budget=50, threads=2, **options)
        assert [(it.plan, it.value) for it in many] == [(it.plan, it.value) for it in alone]
    with pytest.raises(ZeroDivisionError):
        subgoal.plan_many(skills, scenes, evaluator=lambda *_: 1 / 0)
    with pytest.raises(TypeError, match="budgit"):
        subgoal.plan_many(skills, scenes, budgit=5)


def test_many_searches_of_one_domain_share_the_evaluators_calls():
    sizes = []

    def evaluator(states, _):
        sizes.append(len(states))
        return np.ones(len(states))

    many = subgoal.Search(Stones(), evaluator=evaluator).plan_many([("stone", it) for it in range(4)], budget=50)
    assert [it.value for it in many] == pytest.approx([0.729, 0.81, 0.9, 1])
    assert sizes == [3, 2, 1]
