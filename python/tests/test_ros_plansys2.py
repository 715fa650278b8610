"""The stand-in for PlanSys2's planner. No build of `plansys2_msgs` is on PyPI, so its services need a ROS workspace."""

import pytest
import ros_client
from cupboard import DOMAIN, Cupboard
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from test_planning import ENDLESS

import subgoal
from subgoal.ros._timetable import timetable

ros = ros_client.ros
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Spaced and named as PlanSys2's experts print a task.
ERRANDS = """( define ( domain errands )
( :requirements :strips :adl :typing :durative-actions :fluents )
( :types robot - object room - object )
( :predicates ( robot_at ?robot0 - robot ?room1 - room ) ( lit ?room0 - room ) )
( :functions ( distance ?room0 - room ?room1 - room ) )
( :action switch_on :parameters ( ?robot0 - robot ?room1 - room )
  :precondition ( and ( robot_at ?robot0 ?room1 ) ) :effect ( and ( lit ?room1 ) ) )
( :durative-action drive :parameters ( ?robot0 - robot ?room1 - room ?room2 - room )
  :duration ( = ?duration ( distance ?room1 ?room2 ) )
  :condition ( and ( at start ( robot_at ?robot0 ?room1 ) ) )
  :effect ( and ( at start ( not ( robot_at ?robot0 ?room1 ) ) ) ( at end ( robot_at ?robot0 ?room2 ) ) ) ) )"""

PROBLEM = """( define ( problem problem_1 ) ( :domain errands )
( :objects rover - robot hall shed attic - room )
( :init ( robot_at rover hall ) ( = ( distance hall shed ) 2.5000000000 ) ( = ( distance shed hall ) 3.0000000000 ) )
( :goal ( and ( lit shed ) ( robot_at rover hall ) ) ) )"""

STEPS = [
    (0, "(drive rover hall shed)", 2.5),
    (2.51, "(switch_on rover shed)", 0.001),
    (2.521, "(drive rover shed hall)", 3),
]


def steps_of(domain, scene):
    scene = subgoal.Scene.from_pddl(scene) if isinstance(scene, str) else scene
    return timetable(subgoal.Planner(subgoal.Skills.from_pddl(domain), scene).plan())


def test_steps_follow_each_other_and_a_goal_that_holds_has_none():
    assert steps_of(ERRANDS, PROBLEM) == STEPS
    assert steps_of(ERRANDS, PROBLEM.replace("( lit shed )", "")) == []


def test_a_chosen_duration_is_no_argument():
    domain = """(define (domain d) (:predicates (brewed)) (:durative-action brew :parameters ()
      :duration (and (>= ?duration 3) (<= ?duration 5)) :effect (at end (brewed))))"""
    [(start, action, seconds)] = steps_of(domain, "(define (problem p) (:goal (brewed)))")
    assert (start, action) == (0, "(brew)") and 3 <= seconds <= 5


def test_what_is_no_straight_plan_is_refused():
    with pytest.raises(subgoal.InputError, match="attic|no way"):
        steps_of(ERRANDS, PROBLEM.replace("lit shed", "lit attic"))
    with pytest.raises(subgoal.InputError, match="hidden facts"):
        steps_of(DOMAIN, Cupboard().scene())
    domain = """(define (domain d) (:functions (x)) (:action slide :parameters () :control (?to - number)
      :precondition (and (>= ?to 0) (<= ?to 2)) :effect (assign (x) ?to)))"""
    with pytest.raises(subgoal.InputError, match="control values"):
        steps_of(domain, "(define (problem p) (:init (= (x) 0)) (:goal (>= (x) 1)))")


def test_the_lifecycle_manager_finds_a_node_named_planner(ros, tmp_path):
    # Unless there is a real `plansys2_msgs`, the node finds this one, which defines no service.
    (tmp_path / "plansys2_msgs").mkdir()
    (tmp_path / "plansys2_msgs/__init__.py").write_text("msg = srv = None")
    client = ros("-r", "__node:=renamed", prelude=f"import sys; sys.path.append({str(tmp_path)!r})")
    for transition, state in [
        (Transition.TRANSITION_CONFIGURE, State.PRIMARY_STATE_INACTIVE),
        (Transition.TRANSITION_ACTIVATE, State.PRIMARY_STATE_ACTIVE),
    ]:
        assert client.call("planner/change_state", ChangeState, transition=Transition(id=transition)).success
        assert client.call("planner/get_state", GetState).current_state.id == state
    assert client.call("renamed/cancel").success
    client.stop()


def test_the_services_of_plansys2(ros):
    srv = pytest.importorskip("plansys2_msgs.srv")
    client = ros(plan_solver_timeout=10**6)
    endless = client.begin("planner/get_plan", srv.GetPlan, domain=ENDLESS, problem=ENDLESS)

    response = client.call("planner/get_plan", srv.GetPlan, domain=ERRANDS, problem=PROBLEM)
    found = [(round(it.time, 4), it.action, round(it.duration, 4)) for it in response.plan.items]
    assert response.success and found == STEPS
    several = client.call("planner/get_plan_array", srv.GetPlanArray, domain=ERRANDS, problem=PROBLEM)
    assert several.success and [plan.items for plan in several.plan_array.plan_array] == [response.plan.items]
    for problem, cause in [("(", "the scene"), (PROBLEM.replace("lit shed", "lit shad"), "did you mean `shed`")]:
        response = client.call("planner/get_plan", srv.GetPlan, domain=ERRANDS, problem=problem)
        assert not response.success and cause in response.error_info
    assert client.call("planner/validate_domain", srv.ValidateDomain, domain=ERRANDS).success
    response = client.call(
        "planner/validate_domain", srv.ValidateDomain, domain=ERRANDS.replace("( lit ?room1", "( lot ?room1")
    )
    assert not response.success and "lot" in response.error_info

    assert not endless.done() and client.call("subgoal/cancel").message == "cancelled"
    assert not client.finish(endless).success and "cancelled" in endless.result().error_info
    client.stop()
