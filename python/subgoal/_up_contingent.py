"""A plan that branches, as unified-planning has it."""

from __future__ import annotations

from collections.abc import Callable

from unified_planning.plans import ActionInstance, ContingentPlan, ContingentPlanNode

from ._decision import Call, Decision
from ._planning import Planner
from ._up_writer import Writer


class _NoPlan(Exception):
    pass


def contingent_plan(
    planner: Planner, decision: Decision[Call], writer: Writer, search: Callable[[], Decision[Call]]
) -> ContingentPlan | None:
    """The plan that wins in every world, if `decision` has one. Where its tree ends short, `search` goes on."""
    environment = writer.problem.environment

    def grow(decision: Decision[Call]) -> ContingentPlanNode | None:
        if decision.lower < 1 - 1e-9:
            raise _NoPlan
        start, tree = planner.belief, decision.tree
        calls = [(writer.items[it["subgoal"].skill], it["subgoal"].arguments) for it in tree]
        nodes = [ContingentPlanNode(ActionInstance(it, [writer.items[name] for name in names])) for it, names in calls]
        # Each step comes after one that leads to it.
        ways: dict[int, list[tuple[str, bool | None]]] = {0: []}
        for place, (node, step) in enumerate(zip(nodes, tree, strict=True)):
            action = node.action_instance
            binding = dict(zip(action.action.parameters, action.actual_parameters, strict=True))
            for outcome in (it for it in step["outcomes"] if it["status"] == "open"):
                way = [*ways[place], (step["subgoal"], outcome.get("saw"))]
                if outcome["next"] is None and start is not None:
                    planner.observe(start)
                    planner.observe_facts([])
                    for did, saw in way:
                        planner.observe_facts([], did=did, saw=saw)
                    child = grow(search())
                else:
                    ways.setdefault(outcome["next"], way)
                    child = nodes[outcome["next"]]
                sensed = getattr(action.action, "observed_fluents", []) if "saw" in outcome else []
                seen = {it.substitute(binding): environment.expression_manager.Bool(outcome["saw"]) for it in sensed}
                node.add_child(seen, child)
        return nodes[0] if nodes else None

    try:
        return ContingentPlan(grow(decision), environment)
    except _NoPlan:
        return None
