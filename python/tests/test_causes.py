"""An episode says why it ended."""

import numpy as np
import pytest

import subgoal

SKILLS = subgoal.Skills.from_pddl("""(define (domain sink) (:predicates (washed ?x) (cracked ?x) (soap))
  (:action wash :parameters (?x) :precondition (soap) :effect (probabilistic 0.9 (washed ?x) 0.1 (cracked ?x)))
  (:action spill :precondition (soap) :effect (not (soap))))""")


class Sink:
    """Each try takes one step, and has the next of `results`."""

    def __init__(self, *results, name="Mug"):
        self.results, self.name, self.facts = list(results), name, {"(soap)"}

    def scene(self):
        graph = {"goal": f"(washed {self.name})", "always": "(forall (?x) (not (cracked ?x)))"}
        return {"graph": graph | {"facts": sorted(self.facts)}, "nodes": [{"id": self.name}]}

    def observe(self, _):
        return subgoal.Observation("wash", [0.0])

    def act(self, _):
        result = self.results.pop(0) if self.results else "nothing"
        if result in ("washed", "cracked"):
            self.facts.add(f"({result} {self.name})")
        elif result == "spilt":
            self.facts.clear()
        return result if result in ("failed", "cutoff") else None


class Telling(Sink):
    def cause(self):
        return subgoal.Cause(f"{self.name} fell 0.{len(self.name)} m", [self.name])

    def disturbances(self):
        return ["the tap dripped"]


class Scrub:
    def draw(self, observation, count, seed):
        return np.zeros((count, 1, 1))


def agent():
    return subgoal.Agent(SKILLS, Scrub(), timeout=1, budget=50)


@pytest.mark.parametrize(
    ("result", "stop", "cause"),
    [
        ("washed", "goal", "the goal holds"),
        ("cracked", "failed", "the rule (not (cracked Mug)) is broken"),
        ("failed", "failed", "the world ended it, and gave no cause"),
        ("cutoff", "cutoff", "the world met a limit from outside the task"),
        ("spilt", "no-plan", "(washed Mug) is out of reach: (wash Mug) needs (soap), but no skill brings that about"),
        ("nothing", "stuck", "the subgoal changed nothing in any try, and no plan does without it"),
    ],
)
def test_the_last_event_has_the_cause_the_subgoal_and_the_objects(result, stop, cause):
    heard = []
    run = agent().run(Sink(result), on_event=heard.append)
    objects = [] if stop == "goal" else ["Mug"]
    expected = {"event": "ended", "stop": stop, "cause": cause, "subgoal": "(wash Mug)", "objects": objects}
    assert run.events[-1] == expected | {"step": run.steps}
    assert (run.cause, heard[-1]["event"]) == (cause, "ended")


def test_a_world_gives_its_own_cause_and_disturbances_and_an_evaluation_counts_them_by_kind():
    run = agent().run(Telling("nothing", "failed"))
    assert run.cause == "Mug fell 0.3 m"
    assert [it["step"] for it in run.events if it.get("cause") == "the tap dripped"] == [1, 2]

    class Kitchen:
        skills = SKILLS

        def world(self, case):
            return Telling("failed" if case.episode else "washed", name="cup" + "s" * case.episode)

    results = agent().evaluate(Kitchen(), episodes=4)
    assert results.causes == {"?a fell N m, at `wash`": 3}
    assert "Lost       3: ?a fell N m" in str(results)


def test_what_an_episode_has_taught_comes_before_its_end():
    learner, heard = agent(), []
    runs = [learner.run(Sink("cracked"), on_event=heard.append) for _ in range(30)]
    assert any(it["event"] == "drifted" for it in heard)
    assert [it["event"] for it in heard] == [it["event"] for run in runs for it in run.events]
    assert {run.events[-1]["event"] for run in runs} == {"ended"}


def test_a_cause_that_is_no_text_is_refused():
    world = Sink("failed")
    world.cause = lambda: 3
    with pytest.raises(TypeError, match="a text or a Cause"):
        agent().run(world)


def test_a_decision_has_each_steps_risk_or_the_cause_of_having_no_plan():
    world = Sink("spilt")
    planner = subgoal.Planner(SKILLS, world.scene())
    (step,) = planner.plan().steps
    assert step["risk"] == pytest.approx(0.1) and step["failures"][0]["objects"] == ["Mug"]
    world.act(None)
    planner.observe(world.scene())
    assert planner.plan().cause.endswith("needs (soap), but no skill brings that about")
