import math
import re
import threading
import time

import numpy as np
import py_trees
import pytest
from conftest import ROOT
from cupboard import DOMAIN, STEPS, Cupboard
from py_trees.common import Access, Status
from test_planning import ENDLESS

import subgoal
from subgoal.py_trees import Achieve

SKILLS = subgoal.Skills.from_pddl(DOMAIN)


class Skill(py_trees.behaviour.Behaviour):
    """Runs for two ticks, and calls `do` in the second."""

    def __init__(self, name, do):
        super().__init__(name)
        self.do, self.halts = do, 0
        self.board = self.attach_blackboard_client()
        self.board.register_key("subgoal", Access.READ)
        self.board.register_key("saw", Access.WRITE)

    def update(self):
        if self.status != Status.RUNNING:
            return Status.RUNNING
        has_worked, saw = self.do(self.board.subgoal)
        if saw is not None:
            self.board.saw = saw
        self.feedback_message = "" if has_worked else "it slipped"
        return Status.SUCCESS if has_worked else Status.FAILURE

    def terminate(self, new_status):
        self.halts += self.status == Status.RUNNING and new_status == Status.INVALID


def serving(world, **options):
    children = {name: Skill(name, world.do) for name in ("look", "grasp", "serve")}
    return Achieve("tea", SKILLS, world.scene, children, **options)


def achieving(domain, scene, do, **options):
    children = dict.fromkeys(re.findall(r":action (\S+)", domain), Skill("any", do))
    return Achieve("task", subgoal.Skills.from_pddl(domain), scene, children, **options)


def tick(*roots, until=None):
    for _ in range(60_000):
        for root in roots:
            if root.status in (Status.RUNNING, Status.INVALID) or _ == 0:
                root.tick_once()
        if until() if until else all(root.status != Status.RUNNING for root in roots):
            return roots[0].status
        time.sleep(0.001)
    pytest.fail(py_trees.display.unicode_tree(roots[0], show_status=True))


def wait_for_planners():
    for thread in threading.enumerate():
        if thread.name == "subgoal":
            thread.join(60)
            assert not thread.is_alive()


def test_a_chore_is_done_despite_a_hidden_fact_and_a_failed_try_and_then_done_again():
    world = Cupboard()
    tea = serving(world)
    for _ in range(2):
        world.__init__()
        assert (tick(tea), tea.feedback_message, world.done) == (Status.SUCCESS, "the goal holds", STEPS)


def test_two_in_one_tree_keep_their_subgoals_apart():
    worlds = Cupboard(misses=0), Cupboard(misses=3)
    policy = py_trees.common.ParallelPolicy.SuccessOnAll()
    assert tick(py_trees.composites.Parallel("both", policy, list(map(serving, worlds)))) == Status.SUCCESS
    assert [world.done for world in worlds] == [[*STEPS[:2], *[STEPS[2]] * tries, "(serve)"] for tries in (1, 4)]


def test_displays_and_visitors_see_the_running_child():
    tea = serving(Cupboard())
    tree, visitor = py_trees.trees.BehaviourTree(tea), py_trees.visitors.SnapshotVisitor()
    tree.add_visitor(visitor)
    tree.setup()
    tree.tick()
    wait_for_planners()
    tree.tick()
    look = tea.children[0]
    assert tree.tip() is look and visitor.visited == {look.id: Status.RUNNING, tea.id: Status.RUNNING}
    shown = py_trees.display.ascii_tree(tea, show_status=True)
    assert "(look left), P(goal) = 0.760" in shown and all(name in shown for name in ("look", "grasp", "serve"))
    assert len(py_trees.display.dot_tree(tea).get_edges()) == 3


def test_a_halt_stops_the_child_and_keeps_what_was_sensed_until_it_is_forgotten():
    world, is_low = Cupboard(), False
    tea = serving(world)
    guard = py_trees.decorators.EternalGuard("charged", tea, lambda: not is_low)
    look, grasp, _ = tea.children
    tick(guard, until=lambda: grasp.status == Status.RUNNING)
    is_low = True
    guard.tick_once()
    assert (tea.status, grasp.status, grasp.halts, look.halts) == (Status.INVALID, Status.INVALID, 1, 0)
    is_low = False
    tick(guard, until=lambda: grasp.status == Status.RUNNING)
    assert (tea.decision.subgoal, tea.decision.value) == ("(grasp right)", pytest.approx(0.95))

    tea.forget()
    world.__init__()
    assert (tick(guard), world.done) == (Status.SUCCESS, STEPS)


def test_ticks_and_a_halt_return_while_grounding_is_held_up(monkeypatch):
    has_begun, may_end, init = threading.Event(), threading.Event(), subgoal.Planner.__init__

    def slow(*arguments, **options):
        has_begun.set()
        assert may_end.wait(60)
        init(*arguments, **options)

    world = Cupboard()
    monkeypatch.setattr(subgoal.Planner, "__init__", slow)
    tea = serving(world)
    tick(tea, until=has_begun.is_set)
    tea.stop(Status.INVALID)
    tea.tick_once()
    assert (tea.status, tea.feedback_message, world.done) == (Status.RUNNING, "planning", [])
    may_end.set()
    assert (tick(tea), world.done) == (Status.SUCCESS, STEPS)


def test_a_halt_cancels_an_endless_search_without_waiting_for_its_round():
    has_begun, may_end, waits = threading.Event(), threading.Event(), []

    def evaluator(states, subgoals):
        has_begun.set()
        waits.append(may_end.wait(60))
        return np.ones(len(states))

    task = achieving(ENDLESS, lambda: subgoal.Scene.from_pddl(ENDLESS), None, evaluator=evaluator, time=math.inf)
    tick(task, until=has_begun.is_set)
    task.tick_once()
    task.stop(Status.INVALID)
    assert waits == []
    may_end.set()
    wait_for_planners()
    assert all(waits) and (task.feedback_message, task.decision) == ("halted", None)


def test_a_skill_that_never_works_is_given_up_with_its_own_message():
    world = Cupboard(misses=math.inf)
    tea = serving(world, retries=4)
    assert tick(tea) == Status.FAILURE and world.done.count("(grasp right)") == 5
    assert tea.feedback_message == "gave up on (grasp right): 5 of its tries brought the goal no nearer: it slipped"


STAIRS = """(define (domain stairs) (:predicates (up)) (:functions (height))
  (:action climb :precondition (< (height) 30) :effect (increase (height) 1)))"""


@pytest.mark.parametrize(("top", "status"), [(math.inf, Status.SUCCESS), (4, Status.FAILURE)])
def test_progress_is_no_retry_but_going_round_in_circles_is(top, status):
    done = []

    def scene():
        return {
            "graph": {"goal": "(>= (height) 30)", "numbers": {"(height)": min(len(done), len(done) % top)}},
            "nodes": [],
        }

    task = achieving(STAIRS, scene, lambda call: (not done.append(call), None), retries=2)
    assert tick(task) == status and len(done) == (30 if status == Status.SUCCESS else 12)


WIPING = """(define (domain wiping) (:predicates (clean) (worn))
  (:action wipe :precondition (not (worn)) :effect (probabilistic 0.9 (clean))))"""


def dirty(*facts):
    return {"graph": {"goal": "(clean)", "facts": list(facts), "one_of": [{"(clean)": 0.5}]}, "nodes": []}


def test_a_failed_try_earns_no_hidden_effect():
    task = achieving(WIPING, dirty, lambda _: (False, None), retries=8)
    assert tick(task) == Status.FAILURE and task.feedback_message.startswith("gave up on (wipe)")


def test_a_failed_try_that_shows_is_evidence():
    domain = """(define (domain doors) (:predicates (locked) (out) (hurt))
      (:action push :effect (when (not (locked)) (out)))
      (:action climb :effect (probabilistic 0.8 (out) 0.2 (hurt))))"""
    facts, done = [], []

    def do(call):
        done.append(call)
        facts.extend(["(out)"] * (call == "(climb)"))
        return bool(facts), None

    graph = {"goal": "(out)", "always": "(not (hurt))", "facts": facts, "one_of": [{"(locked)": 0.3}]}
    assert tick(achieving(domain, lambda: {"graph": graph, "nodes": []}, do)) == Status.SUCCESS
    assert done == ["(push)", "(climb)"]


@pytest.mark.parametrize(("presume", "status"), [(0.4, Status.SUCCESS), (0.95, Status.FAILURE)])
def test_stopping_unsure_succeeds_from_a_probability_on(presume, status):
    task = achieving(WIPING, lambda: dirty("(worn)"), None, presume=presume)
    assert tick(task) == status and task.feedback_message.endswith("holds with probability 0.500")


def test_no_way_to_the_goal_is_a_failure_with_the_planners_cause():
    world = Cupboard()
    world.facts.append("(broken)")
    tea = serving(world)
    assert tick(tea) == Status.FAILURE and "broken" in tea.feedback_message


def test_a_horizon_counts_down():
    world = Cupboard(misses=2)
    assert tick(serving(world, horizon=5)) == Status.FAILURE and world.done == STEPS[:4]


def test_bad_input_is_refused_with_its_cause():
    world = Cupboard()
    for children, cause in [(["look", "grasp"], "`serve` has no behaviour"), (["lok"], "no skill `lok`")]:
        with pytest.raises(subgoal.InputError, match=cause):
            Achieve("tea", SKILLS, world.scene, {name: Skill(name, None) for name in children})
    with pytest.raises(TypeError, match="widht"):
        serving(world, widht=3)
    with pytest.raises(subgoal.InputError, match="`time` is -1"):
        serving(world, time=-1)

    world.do = lambda _: (True, 0.7)
    tea = serving(world)
    assert tick(tea) == Status.FAILURE and "True or False, not 0.7" in tea.feedback_message
    world.facts.append("(opne left)")
    assert tick(tea) == Status.FAILURE and "opne" in tea.feedback_message


def test_a_try_is_kept_while_there_is_no_scene_even_across_a_halt():
    world, is_blind = Cupboard(), False
    tea = achieving(DOMAIN, lambda: None if is_blind and world.done else world.scene(), world.do)
    is_blind = True
    tick(tea, until=lambda: tea.feedback_message == "waiting for a scene")
    tea.stop(Status.INVALID)
    is_blind = False
    assert (tick(tea), world.done) == (Status.SUCCESS, STEPS)


def test_the_manuals_tree_runs():
    names = {}
    exec(re.search(r"```python\n(import py_trees.*?)```", (ROOT / "docs/ros.md").read_text(), re.DOTALL)[1], names)
    assert names["tidy"].status == Status.SUCCESS
    assert names["shelved"] == {"cup", "jar"}
