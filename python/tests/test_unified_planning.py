import io
import itertools
import os
import subprocess
from fractions import Fraction

import pytest
import unified_planning.shortcuts as up
from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.engines import ValidationResultStatus
from unified_planning.exceptions import UPUsageError
from unified_planning.io import PDDLReader, PDDLWriter
from unified_planning.model import ContingentProblem, SensingAction
from unified_planning.test.examples import get_example_problems

from subgoal.unified_planning import Engine

up.get_environment().factory.add_engine("subgoal", "subgoal.unified_planning", "Engine")
up.get_environment().credits_stream = None

EXAMPLES = get_example_problems()
SUPPORTED = [name for name, example in EXAMPLES.items() if Engine.supports(example.problem.kind)]
NEED_OVERLAP = {"matchcellar", "matchcellar_static_duration", "temporal_conditional"}


def solve(problem, params=None, **options):
    with up.OneshotPlanner(name="subgoal", params=params) as planner:
        return planner.solve(problem, **options)


def is_valid(problem, plan):
    name = "up_time_triggered_validator" if problem.kind.has_continuous_time() else "sequential_plan_validator"
    with up.PlanValidator(name=name) as validator:
        # It does not claim numbers that start undefined.
        validator.skip_checks = problem.kind.has_undefined_initial_numeric()
        return validator.validate(problem, plan).status == ValidationResultStatus.VALID


def counter(step, goal, kind=up.IntType, below=None):
    count, problem, add = up.Fluent("Count", kind()), up.Problem("counter"), up.InstantaneousAction("Add one")
    add.add_increase_effect(count, step)
    if below is not None:
        add.add_precondition(up.LT(count, below))
    problem.add_fluent(count, default_initial_value=0)
    problem.add_action(add)
    problem.add_goal(goal(count))
    return problem


@pytest.mark.parametrize("name", SUPPORTED)
def test_each_of_its_own_examples_that_is_supported_gets_a_valid_plan(name):
    example = EXAMPLES[name]
    result = solve(example.problem, timeout=60)
    if name in NEED_OVERLAP:
        assert result.status == Status.UNSOLVABLE_INCOMPLETELY
    else:
        assert result.status == Status.SOLVED_SATISFICING, result.log_messages
        assert is_valid(example.problem, result.plan)


def test_the_factory_finds_it_by_the_kind_of_problem():
    assert {"robot_loader_adv", "counter_to_50", "matchcellar"} <= set(SUPPORTED)
    with up.OneshotPlanner(problem_kind=EXAMPLES["robot_loader_adv"].problem.kind) as planner:
        assert planner.name == "subgoal"


def test_a_kind_that_is_not_supported_is_named():
    problem = EXAMPLES["robot_fluent_of_user_type"].problem
    with pytest.raises(UPUsageError):
        Engine().solve(problem)
    with pytest.warns(match="cannot establish"):
        result = solve(problem)
    assert result.status == Status.UNSUPPORTED_PROBLEM and "OBJECT_FLUENTS" in result.log_messages[0].message


def test_a_number_stays_within_its_type():
    def status(most):
        return solve(counter(1, lambda count: up.Equals(count, 3), kind=lambda: up.IntType(0, most))).status

    assert (status(2), status(3)) == (Status.UNSOLVABLE_PROVEN, Status.SOLVED_SATISFICING)


def test_a_state_invariant_is_kept():
    problem = counter(1, lambda count: up.Equals(count, 3))
    problem.add_action(leap := up.InstantaneousAction("leap"))
    leap.add_increase_effect(problem.fluent("Count"), 2)
    problem.add_state_invariant(up.Not(up.Equals(problem.fluent("Count"), 2)))
    assert [step.action.name for step in solve(problem).plan.actions] == ["Add one", "leap"]


def test_a_duration_may_have_closed_bounds_and_open_ones_are_refused():
    problem = errands()
    problem.action("visit").set_closed_duration_interval(1, 2)
    assert is_valid(problem, solve(problem).plan)
    problem.action("visit").set_open_duration_interval(1, 2)
    assert solve(problem).status == Status.UNSUPPORTED_PROBLEM


def test_a_goal_that_holds_gets_the_empty_plan():
    result = solve(counter(1, lambda count: up.Equals(count, 0)))
    assert (result.status, result.plan.actions) == (Status.SOLVED_SATISFICING, [])


def test_no_plan_is_proved_only_where_the_search_was_complete():
    def is_odd(count):
        return up.Equals(count, 7)

    endless, account = counter(2, is_odd), io.StringIO()
    endless.add_action(back := up.InstantaneousAction("back"))
    back.add_decrease_effect(endless.fluent("Count"), 4)
    assert solve(counter(2, is_odd, below=10)).status == Status.UNSOLVABLE_PROVEN
    assert solve(endless, timeout=0.2, output_stream=account).status == Status.TIMEOUT
    assert account.getvalue().startswith("deadline after")
    assert solve(endless, timeout=0).status == Status.TIMEOUT
    assert solve(endless, {"memory": 1}).status == Status.MEMOUT
    assert solve(endless, {"budget": 50}).status == Status.UNSOLVABLE_INCOMPLETELY


def test_rounding_gives_neither_a_false_proof_nor_a_false_plan():
    for compare, status in [(up.Equals, Status.SOLVED_SATISFICING), (up.GT, Status.UNSOLVABLE_INCOMPLETELY)]:
        tenths = counter(1, lambda count, compare=compare: compare(count * Fraction(1, 10), Fraction(3, 10)), below=3)
        assert solve(tenths).status == status
    beyond_doubles = counter(2**53, lambda count: up.Equals(count, 2**53 + 1), below=1)
    assert solve(beyond_doubles).status == Status.UNSOLVABLE_INCOMPLETELY


def test_a_type_may_be_named_object_and_a_cost_or_a_goal_may_be_trivial():
    thing, problem = up.UserType("object"), up.Problem("names")
    seen, each, look = up.Fluent("seen", it=thing), up.Variable("it", thing), up.InstantaneousAction("look", it=thing)
    look.add_effect(seen(look.it), True)
    problem.add_fluent(seen, default_initial_value=False)
    problem.add_objects([up.Object("cup", thing), up.Object("arm", up.UserType("robot"))])
    problem.add_action(look)
    problem.add_goal(up.Forall(seen(each), each))
    problem.add_goal(up.LE(1, 2))
    problem.add_quality_metric(up.MinimizeActionCosts({}))
    assert len(solve(problem).plan.actions) == 1


def test_a_metric_that_the_search_refuses_is_named_and_left_out():
    problem = counter(1, lambda count: up.Equals(count, 3))
    problem.add_quality_metric(up.MaximizeExpressionOnFinalState(problem.fluent("Count")))
    result = solve(problem)
    assert len(result.plan.actions) == 3 and "the metric is ignored" in result.log_messages[0].message


def test_a_heuristic_is_not_ignored_in_silence():
    with pytest.warns(match="ignores `heuristic`"):
        solve(EXAMPLES["basic"].problem, heuristic=lambda state: 0.0)


def errands():
    place = up.UserType("place")
    seen, way = up.Fluent("seen", p=place), up.Fluent("way", up.RealType(), p=place)
    problem, visit = up.Problem("errands"), up.DurativeAction("visit", p=place)
    visit.set_fixed_duration(way(visit.p))
    visit.add_effect(up.EndTiming(), seen(visit.p), True)
    problem.add_fluent(seen, default_initial_value=False)
    problem.add_fluent(way)
    problem.add_action(visit)
    for name, length in [("shop", Fraction(5, 2)), ("bank", Fraction(1, 16)), ("park", 7)]:
        problem.set_initial_value(way(problem.add_object(name, place)), length)
        problem.add_goal(seen(problem.object(name)))
    return problem


def test_durative_actions_get_a_timed_plan():
    problem = errands()
    plan = solve(problem).plan
    assert is_valid(problem, plan)
    assert sorted(duration for *_, duration in plan.timed_actions) == [Fraction(1, 16), Fraction(5, 2), 7]


def test_durations_are_exact_even_if_they_change_and_keep_the_problems_epsilon():
    problem = errands()
    visit, way = problem.action("visit"), problem.fluent("way")
    visit.add_increase_effect(up.EndTiming(), way(problem.object("park")), Fraction(1000, 3))
    problem.set_initial_value(way(problem.object("shop")), 2.7)
    problem.epsilon = Fraction(1, 2)
    first, second, _ = (plan := solve(problem).plan).timed_actions
    assert is_valid(problem, plan) and second[0] - first[2] == Fraction(1, 2)


@pytest.mark.parametrize("problem", [EXAMPLES["robot_loader_adv"].problem, errands()], ids=["sequential", "timed"])
def test_it_reads_and_accepts_the_commands_plan_file(problem, tmp_path):
    files = [str(tmp_path / name) for name in ("domain.pddl", "problem.pddl")]
    PDDLWriter(problem).write_domain(files[0])
    PDDLWriter(problem).write_problem(files[1])
    subprocess.run([os.environ["SUBGOAL"], "plan", *files, "--plan-file", tmp_path / "plan"], check=True)
    read = PDDLReader().parse_problem(*files)
    assert is_valid(read, PDDLReader().parse_plan(read, str(tmp_path / "plan")))


def doors(count, can_listen=True):
    """A tiger is behind all doors but one, and each of `count` rooms has its own pair."""
    kind = up.UserType("door")
    free, left = up.Fluent("free", d=kind), up.Fluent("left", d=kind)
    listen, leave = SensingAction("listen", d=kind), up.InstantaneousAction("leave", d=kind)
    listen.add_observed_fluent(free(listen.d))
    leave.add_precondition(free(leave.d))
    leave.add_effect(left(leave.d), True)
    problem = ContingentProblem("doors")
    problem.add_fluent(free, default_initial_value=False)
    problem.add_fluent(left, default_initial_value=False)
    problem.add_actions([listen, leave] if can_listen else [leave])
    for room in range(count):
        pair = [problem.add_object(f"{side}{room}", kind) for side in "ab"]
        problem.add_oneof_initial_constraint([free(it) for it in pair])
        problem.add_goal(up.Or(*map(left, pair)))
    return problem


def test_a_contingent_plan_wins_in_every_world_or_there_is_proved_to_be_none():
    result = solve(doors(3))
    assert result.status == Status.SOLVED_SATISFICING
    for free in itertools.product(*(("a" + it, "b" + it) for it in "012")):
        node, left = result.plan.root_node, set()
        while node is not None:
            door = str(node.action_instance.actual_parameters[0])
            left |= {door} if node.action_instance.action.name == "leave" else set()
            fits = (
                child for seen, child in node.children if all(it.is_true() == (door in free) for it in seen.values())
            )
            node = next(fits, None)
        assert left == set(free)
    assert solve(doors(1, can_listen=False)).status == Status.UNSOLVABLE_PROVEN
