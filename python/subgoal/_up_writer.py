"""A problem of unified-planning as PDDL.

That library's own writer rounds constants, lists every false fact, and takes a type named `object` for the root of all.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from unified_planning.model import DurativeAction, Effect, FNode, OperatorKind, Problem
from unified_planning.model.fluent import get_all_fluent_exp

from ._native import InputError

OPERATORS = {
    OperatorKind.AND: "and",
    OperatorKind.OR: "or",
    OperatorKind.NOT: "not",
    OperatorKind.IMPLIES: "imply",
    OperatorKind.PLUS: "+",
    OperatorKind.MINUS: "-",
    OperatorKind.TIMES: "*",
    OperatorKind.DIV: "/",
    OperatorKind.LE: "<=",
    OperatorKind.LT: "<",
    OperatorKind.EQUALS: "=",
}

RESERVED = """
    and or not imply forall exists when either object number at over start end all always define oneof probabilistic
    preference unknown increase decrease assign reward inf infinity nan
""".split()

# Sums of whole numbers up to this are exact in any search that ends.
LARGEST_EXACT = 2**20


def _form(*parts: str) -> str:
    return f"({' '.join(parts)})"


class Writer:
    """It has the texts, and in `items` what each of their names stands for."""

    def __init__(self, problem: Problem) -> None:
        self.items: dict[str, Any] = {}
        self.has_only_small_integers = True
        self.problem = problem
        self._names: dict[tuple[str, str], str] = {}
        self._metric = problem.quality_metrics[0] if len(problem.quality_metrics) == 1 else None
        self.domain, self._sections = self._domain(), self._problem_sections()

    def scene(self, *, with_metric: bool) -> str:
        """The problem. With no metric of the user's, its steps count."""
        metric = "minimize (total-time)"
        if with_metric and self._metric is not None:
            if self._metric.is_minimize_action_costs():
                metric = "minimize (total-cost)"
            elif hasattr(self._metric, "expression"):
                is_gain = self._metric.is_maximize_expression_on_final_state()
                metric = f"{'maximize' if is_gain else 'minimize'} {self._expression(self._metric.expression)}"
        return f"(define (problem problem) {self._sections} (:metric {metric}))"

    def _name(self, kind: str, item: Any) -> str:
        if (kind, item.name) not in self._names:
            name = re.sub(r"^(?=[^a-z])|[^a-z0-9_]", "_", item.name.lower())
            while not name or name in self.items or name in RESERVED:
                name += f"_{len(self.items)}"
            self._names[kind, item.name], self.items[name] = name, item
        return self._names[kind, item.name]

    def _variables(self, kind: str, variables: Iterable[Any]) -> str:
        return " ".join(f"?{self._name(kind, it)} - {self._name('type', it.type)}" for it in variables)

    def _number(self, value: Any) -> str:
        self.has_only_small_integers &= value == int(value) and abs(value) <= LARGEST_EXACT
        return repr(float(value))

    def _expression(self, node: FNode) -> str:
        parts = [self._expression(part) for part in node.args]
        if node.node_type in OPERATORS:
            return _form(OPERATORS[node.node_type], *parts)
        if node.is_iff():
            return _form("and", _form("imply", *parts), _form("imply", *reversed(parts)))
        if node.is_exists() or node.is_forall():
            variables = _form(self._variables("variable", node.variables()))
            return _form("exists" if node.is_exists() else "forall", variables, *parts)
        if node.is_fluent_exp():
            return _form(self._name("fluent", node.fluent()), *parts)
        if node.is_parameter_exp():
            return f"?{self._name('parameter', node.parameter())}"
        if node.is_variable_exp():
            return f"?{self._name('variable', node.variable())}"
        if node.is_object_exp():
            return self._name("object", node.object())
        if node.is_bool_constant():
            return "(and)" if node.is_true() else "(or)"
        if node.is_constant():
            return self._number(node.constant_value())
        raise InputError(f"subgoal does not support `{node}`")

    def _effect(self, effect: Effect) -> str:
        fluent, value = self._expression(effect.fluent), self._expression(effect.value)
        if effect.value.is_bool_constant():
            text = fluent if effect.value.is_true() else _form("not", fluent)
        elif effect.fluent.type.is_bool_type():
            text = _form("and", _form("when", value, fluent), _form("when", _form("not", value), _form("not", fluent)))
        else:
            verb = "increase" if effect.is_increase() else "decrease" if effect.is_decrease() else "assign"
            text = _form(verb, fluent, value)
        if effect.is_conditional():
            text = _form("when", self._expression(effect.condition), text)
        return _form("forall", _form(self._variables("variable", effect.forall)), text) if effect.forall else text

    def _action(self, action: Any) -> str:
        head = f"{self._name('action', action)} :parameters ({self._variables('parameter', action.parameters)})"
        has_costs = self._metric is not None and self._metric.is_minimize_action_costs()
        cost = self._metric.get_action_cost(action) if self._metric is not None and has_costs else None
        costs = [] if cost is None else [_form("increase (total-cost)", self._expression(cost))]
        if not isinstance(action, DurativeAction):
            condition = _form("and", *map(self._expression, action.preconditions))
            effect = _form("and", *map(self._effect, action.effects), *costs)
            sensed = getattr(action, "observed_fluents", [])
            if len(sensed) > 1:
                raise InputError(f"`{action.name}` observes {len(sensed)} fluents, and subgoal supports one")
            sensor = "".join(f" :observe {self._expression(it)}" for it in sensed)
            return f"(:action {head} :precondition {condition} :effect {effect}{sensor})"

        if action.duration.is_left_open() or action.duration.is_right_open():
            raise InputError(f"subgoal does not support the open bound on the duration of `{action.name}`")
        least, most = map(self._expression, (action.duration.lower, action.duration.upper))
        duration = f"(= ?duration {least})" if least == most else f"(and (>= ?duration {least}) (<= ?duration {most}))"
        timed = ((time, it) for span, all_ in action.conditions.items() for time in _times(span) for it in all_)
        condition = _form("and", *(_form(time, self._expression(it)) for time, it in timed))
        effects = [_form(_time(time), self._effect(it)) for time, all_ in action.effects.items() for it in all_]
        effect = _form("and", *effects, *(_form("at start", it) for it in costs))
        return f"(:durative-action {head} :duration {duration} :condition {condition} :effect {effect})"

    def _domain(self) -> str:
        problem = self.problem
        parents = ((it, "object" if it.father is None else self._name("type", it.father)) for it in problem.user_types)
        types = [f"{self._name('type', it)} - {parent}" for it, parent in parents]
        declared: dict[bool, list[str]] = {True: [], False: []}
        for fluent in problem.fluents:
            declaration = _form(self._name("fluent", fluent), self._variables("parameter", fluent.signature))
            declared[fluent.type.is_bool_type()].append(declaration)
        parts = [_form(":types", *types), _form(":predicates", *declared[True]), _form(":functions", *declared[False])]
        if hasattr(problem, "hidden_fluents"):
            parts.insert(0, "(:requirements :contingent)")
        return "\n".join(["(define (domain problem)", *parts, *map(self._action, problem.actions), ")"])

    def _problem_sections(self) -> str:
        problem, values = self.problem, {}
        for fluent, default in problem.fluents_defaults.items():
            if not default.is_false():
                values.update(dict.fromkeys(get_all_fluent_exp(problem, fluent), default))
        facts, always = [], [self._expression(it) for it in problem.state_invariants]
        hidden = {it.arg(0) if it.is_not() else it for it in getattr(problem, "hidden_fluents", ())}
        for kind in ("oneof", "or"):
            facts += [_form(kind, *map(self._expression, it)) for it in getattr(problem, f"{kind}_constraints", ())]
        for term, value in (values | problem.explicit_initial_values).items():
            if term in hidden:
                continue
            if value.is_true():
                facts.append(self._expression(term))
            elif not value.is_false():
                facts.append(_form("=", text := self._expression(term), self._expression(value)))
                bounds = (">=", term.fluent().type.lower_bound), ("<=", term.fluent().type.upper_bound)
                always += [_form(sign, text, self._number(bound)) for sign, bound in bounds if bound is not None]
        objects = [f"{self._name('object', it)} - {self._name('type', it.type)}" for it in problem.all_objects]
        goal = _form("and", *map(self._expression, problem.goals))
        constraints = [_form(":constraints", _form("always", _form("and", *always)))] if always else []
        return "\n".join([_form(":objects", *objects), _form(":init", *facts), _form(":goal", goal), *constraints])


def _time(timing: Any) -> str:
    return "at start" if timing.is_from_start() else "at end"


def _times(span: Any) -> Iterator[str]:
    if not span.is_left_open():
        yield _time(span.lower)
    if span.lower != span.upper:
        yield "over all"
        if not span.is_right_open():
            yield _time(span.upper)
