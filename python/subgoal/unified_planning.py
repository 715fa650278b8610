"""The search as a one-shot planner of unified-planning. It needs the extra `subgoal[unified-planning]`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from fractions import Fraction
from time import perf_counter
from typing import IO, Any

from unified_planning import engines
from unified_planning.engines import LogLevel, LogMessage, OptimalityGuarantee, PlanGenerationResult
from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.engines.mixins import OneshotPlannerMixin
from unified_planning.engines.plan_validator import SequentialPlanValidator, TimeTriggeredPlanValidator
from unified_planning.model import DurativeAction, Problem, ProblemKind, UPState
from unified_planning.model.walkers import StateEvaluator
from unified_planning.plans import ActionInstance, Plan, SequentialPlan, TimeTriggeredPlan

from ._decision import Call, Decision
from ._native import InputError
from ._planning import Planner
from ._tasks import Scene, Skills
from ._up_contingent import contingent_plan
from ._up_writer import Writer

__all__ = ["Engine"]

FEATURES = """
    ACTION_BASED CONTINGENT FLAT_TYPING HIERARCHICAL_TYPING STATE_INVARIANTS
    NEGATIVE_CONDITIONS DISJUNCTIVE_CONDITIONS EQUALITIES EXISTENTIAL_CONDITIONS UNIVERSAL_CONDITIONS
    CONDITIONAL_EFFECTS FORALL_EFFECTS STATIC_FLUENTS_IN_BOOLEAN_ASSIGNMENTS FLUENTS_IN_BOOLEAN_ASSIGNMENTS
    SIMPLE_NUMERIC_PLANNING GENERAL_NUMERIC_PLANNING INT_FLUENTS REAL_FLUENTS BOUNDED_TYPES UNDEFINED_INITIAL_NUMERIC
    INCREASE_EFFECTS DECREASE_EFFECTS STATIC_FLUENTS_IN_NUMERIC_ASSIGNMENTS FLUENTS_IN_NUMERIC_ASSIGNMENTS
    CONTINUOUS_TIME DURATION_INEQUALITIES
    STATIC_FLUENTS_IN_DURATIONS FLUENTS_IN_DURATIONS INT_TYPE_DURATIONS REAL_TYPE_DURATIONS
    PLAN_LENGTH ACTIONS_COST FINAL_VALUE MAKESPAN
    STATIC_FLUENTS_IN_ACTIONS_COST FLUENTS_IN_ACTIONS_COST INT_NUMBERS_IN_ACTIONS_COST REAL_NUMBERS_IN_ACTIONS_COST
""".split()

# The least time between one action's end and the next one's start.
SEPARATION = Fraction(1, 100)


class Engine(engines.Engine, OneshotPlannerMixin):  # type: ignore[misc]
    """Add it with `get_environment().factory.add_engine("subgoal", "subgoal.unified_planning", "Engine")`.

    Args:
        budget, memory, first_proof: As for `Planner.plan`.
        options: Those of `Planner`, such as `width`, `model` and `threads`.
    """

    def __init__(
        self, *, budget: int | None = None, memory: int | None = None, first_proof: bool = False, **options: Any
    ) -> None:
        engines.Engine.__init__(self)
        OneshotPlannerMixin.__init__(self)
        self._limits: dict[str, Any] = {"budget": budget, "memory": memory, "first_proof": first_proof}
        self._options = options

    @property
    def name(self) -> str:
        return "subgoal"

    @staticmethod
    def supported_kind() -> ProblemKind:
        return ProblemKind(FEATURES, version=2)

    @staticmethod
    def supports(problem_kind: ProblemKind) -> bool:
        return bool(problem_kind <= Engine.supported_kind())

    @staticmethod
    def satisfies(optimality_guarantee: OptimalityGuarantee) -> bool:
        return bool(optimality_guarantee == OptimalityGuarantee.SATISFICING)

    def _solve(
        self,
        problem: Problem,
        heuristic: Callable[..., float | None] | None = None,
        timeout: float | None = None,
        output_stream: IO[str] | None = None,
    ) -> PlanGenerationResult:
        return self._solve_with_params(problem, heuristic, timeout, output_stream)

    def _solve_with_params(
        self,
        problem: Problem,
        heuristic: Callable[..., float | None] | None = None,
        timeout: float | None = None,
        output_stream: IO[str] | None = None,
        warm_start_plan: Plan | None = None,
        **others: Any,
    ) -> PlanGenerationResult:
        for name, value in {"heuristic": heuristic, "warm_start_plan": warm_start_plan, **others}.items():
            if value is not None:
                warnings.warn(f"subgoal ignores `{name}`", stacklevel=3)
        started = perf_counter()
        deadline = started + (math.inf if timeout is None else timeout)
        status, plan, account = self._search(problem, deadline)
        if output_stream is not None:
            output_stream.write(f"{account}\n")
        level = LogLevel.ERROR if status == Status.UNSUPPORTED_PROBLEM else LogLevel.INFO
        metrics = {"engine_internal_time": str(perf_counter() - started)}
        return PlanGenerationResult(status, plan, self.name, metrics, [LogMessage(level, account)])

    def _search(self, problem: Problem, deadline: float) -> tuple[Status, Plan | None, str]:
        """The status, the plan, and what happened in words."""

        def time_left() -> float:
            return max(0.0, deadline - perf_counter())

        kind = problem.kind
        if not self.supports(kind):
            lacking = ", ".join(sorted(kind.features - set(FEATURES)))
            return Status.UNSUPPORTED_PROBLEM, None, f"subgoal does not support {lacking}"
        try:
            writer = Writer(problem)
            skills = Skills.from_pddl(writer.domain)

            def load(*, with_metric: bool) -> Planner:
                scene = Scene.from_pddl(writer.scene(with_metric=with_metric))
                return Planner(skills, scene, _loading_time=time_left(), **self._options)

            try:
                planner, notes = load(with_metric=True), []
            except InputError as error:
                # The engine promises only a plan, so it can do without a metric that the search refuses.
                planner = load(with_metric=False)
                notes = [f"the metric is ignored: {error}"]
        except InputError as error:
            return Status.UNSUPPORTED_PROBLEM, None, str(error)
        except TimeoutError:
            return Status.TIMEOUT, None, "the time ran out while the task was grounded"
        decision = planner.plan(time=time_left(), **self._limits)
        account = "; ".join([f"{decision.stop} after {decision.expansions} expansions", *notes, *decision.warnings])

        is_exact = writer.has_only_small_integers and not kind.has_general_numeric_planning()
        limits = {"deadline": Status.TIMEOUT, "memory": Status.MEMOUT}
        if kind.has_contingent():
            plan = contingent_plan(planner, decision, writer, lambda: planner.plan(time=time_left(), **self._limits))
            if plan is not None:
                return Status.SOLVED_SATISFICING, plan, account
            if decision.certified and decision.upper < 1 - 1e-9 and is_exact:
                return Status.UNSOLVABLE_PROVEN, None, f"{account}: no plan wins in every world"
        # unified-planning computes with exact fractions, and the search with doubles.
        elif decision.plan_complete or decision.status == "goal":
            if _is_valid(problem, plan := _plan(problem, decision, writer)):
                return Status.SOLVED_SATISFICING, plan, account
            return Status.UNSOLVABLE_INCOMPLETELY, None, f"{account}, with a plan that fails in exact arithmetic"
        elif decision.upper == 0 and is_exact:
            return Status.UNSOLVABLE_PROVEN, None, account
        return limits.get(decision.stop, Status.UNSOLVABLE_INCOMPLETELY), None, account


def _plan(problem: Problem, decision: Decision[Call], writer: Writer) -> Plan:
    steps = []
    for call in decision.plan:
        steps.append(ActionInstance(writer.items[call.skill], [writer.items[name] for name in call.arguments]))
    if not any(isinstance(action, DurativeAction) for action in problem.actions):
        return SequentialPlan(steps, problem.environment)

    timed, start, gap = [], Fraction(0), max(SEPARATION, problem.epsilon or 0)
    state, evaluate = UPState(dict(problem.explicit_initial_values), problem), StateEvaluator(problem).evaluate
    for step, seconds in zip(steps, decision.durations, strict=True):
        action, binding = step.action, dict(zip(step.action.parameters, step.actual_parameters, strict=True))
        duration, ends = None, [action.effects]
        if isinstance(action, DurativeAction):
            bounds = (action.duration.lower, action.duration.upper)
            least, most = (Fraction(evaluate(it.substitute(binding), state).constant_value()) for it in bounds)
            duration = min(max(Fraction(str(seconds)), problem.epsilon or 0, least), most)
            ends = [action.effects[time] for time in sorted(action.effects, key=lambda time: time.is_from_end())]
        timed.append((start, step, duration))
        start += (duration or 0) + gap
        for effects in ends:
            state = _after(problem, state, effects, binding)
    return TimeTriggeredPlan(timed, problem.environment)


def _after(problem: Problem, state: UPState, effects: list[Any], binding: dict[Any, Any]) -> UPState:
    """The exact state after `effects`, on which a later duration may depend."""
    make, evaluate = problem.environment.expression_manager, StateEvaluator(problem).evaluate
    new: dict[Any, Any] = {}
    for effect in (ground for lifted in effects for ground in lifted.expand_effect(problem)):
        if evaluate(effect.condition.substitute(binding), state).is_true():
            term, value = effect.fluent.substitute(binding), evaluate(effect.value.substitute(binding), state)
            if not effect.is_assignment():
                before = new[term] if term in new else state.get_value(term)
                value = (make.Plus if effect.is_increase() else make.Minus)(before, value).simplify()
            if not (term in new and new[term].is_true()):
                new[term] = value
    return state.make_child(new)


def _is_valid(problem: Problem, plan: Plan) -> bool:
    is_timed = isinstance(plan, TimeTriggeredPlan)
    validator = (TimeTriggeredPlanValidator if is_timed else SequentialPlanValidator)(environment=problem.environment)
    validator.skip_checks = True
    # It raises at an action that has no cost.
    if problem.quality_metrics:
        problem = problem.clone()
        problem.clear_quality_metrics()
    return bool(validator.validate(problem, plan).status == engines.ValidationResultStatus.VALID)
