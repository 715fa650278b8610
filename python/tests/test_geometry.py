import pickle
import runpy
import threading
from pathlib import Path

import numpy as np
import pytest

import subgoal

SHELF = subgoal.Skills.from_pddl("""(define (domain shelf) (:predicates (stands ?b)) (:functions (x ?b) (width ?b))
  (:action shelve :parameters (?b) :control (?x - number)
    :precondition (and (not (stands ?b)) (>= ?x 0) (<= (+ ?x (width ?b)) 1)
      (forall (?o) (imply (stands ?o) (or (<= (+ ?x (width ?b)) (x ?o)) (>= ?x (+ (x ?o) (width ?o)))))))
    :effect (and (stands ?b) (assign (x ?b) ?x))))""")

BOOKS = subgoal.Scene.of(
    {
        "graph": {"goal": "(forall (?b) (stands ?b))"},
        "nodes": [{"id": name, "x": -1, "width": width} for name, width in zip("abc", [0.35, 0.3, 0.25], strict=True)],
    }
)


def shelve(scene, call, seed):
    book = call.arguments[0]
    return scene.replace(add=[f"(stands {book})"], numbers={f"(x {book})": call.control[0]})


class Shelver:
    """A hand slides each book to its target, and lets go `error` nearer the middle of the shelf."""

    def __init__(self, error):
        self.error, self.now, self.targets = error, BOOKS, []

    def scene(self):
        return self.now

    def observe(self, wanted):
        self.wanted = wanted
        assert wanted.numbers == {f"(x {wanted.arguments[0]})": wanted.control[0]} and len(wanted.arguments) == 1
        return subgoal.Observation(wanted.skill, [wanted.control[0] - self.now.numbers[f"(x {wanted.arguments[0]})"]])

    def act(self, action):
        (book,), (target,) = self.wanted.arguments, self.wanted.control
        x = self.now.numbers[f"(x {book})"]
        if f"(stands {book})" in self.now.facts:
            return
        if abs(target - x) > 0.1:
            self.now = self.now.replace(numbers={f"(x {book})": x + float(action[0])})
        else:
            self.targets.append(target)
            resting = target + np.copysign(self.error, 0.35 - target)
            self.now = self.now.replace(add=[f"(stands {book})"], numbers={f"(x {book})": resting})


class Slide:
    def draw(self, observation, count, seed):
        return np.full((1, 1), np.clip(observation.features[0], -0.1, 0.1))


def test_the_loop_takes_targets_from_the_plan_and_mends_it_within_the_tolerance():
    log = []
    run = subgoal.Agent(SHELF, Slide(), width=1, budget=50).run(world := Shelver(error=0.01), log=log)
    assert (run.success, run.replans) == (True, 0), run.events
    planned = [float(step.strip(")").split()[-1]) for step in run.events[0]["plan"]]
    assert any(event["event"] == "mended" for event in run.events)
    assert world.targets != planned and np.allclose(world.targets, planned, atol=0.021)
    assert log[0]["version"] == 2 and log[0]["end"] == "goal"

    strict = subgoal.Agent(SHELF, Slide(), width=1, budget=50, tolerance=0.001).run(Shelver(error=0.01))
    assert strict.success and strict.replans == 2


def test_the_tolerance_is_the_same_far_from_the_origin():
    skills = subgoal.Skills.from_pddl("(define (domain rail) (:functions (x)) (:action push :effect (increase (x) 1)))")

    class Rail:
        x = 1000.0

        def scene(self):
            return {"graph": {"goal": "(>= (x) 1002.5)", "numbers": {"(x)": self.x}}, "nodes": []}

        def observe(self, wanted):
            return subgoal.Observation("push", [wanted.numbers["(x)"] - self.x])

        def act(self, action):
            self.x += float(action[0])

    run = subgoal.Agent(skills, Slide()).run(Rail())
    assert (run.success, run.replans, run.steps) == (True, 0, 30)


def test_an_agent_plans_with_a_simulator_on_its_own_thread():
    threads = set()

    def simulator(scene, call, seed):
        threads.add(threading.get_ident())
        return shelve(scene, call, seed) if call.arguments != ("a",) or call.control[0] > 0.5 else None

    world = Shelver(error=0.001)
    assert subgoal.Agent(SHELF, Slide(), simulator=simulator, noisy=False, simulations=500).run(world).success
    assert world.now.numbers["(x a)"] > 0.49 and threads == {threading.get_ident()}


def test_a_world_that_meets_its_target_has_achieved_it_whatever_a_noisy_simulator_drew():
    def noisy(scene, call, seed):
        slipped = call.control[0] + np.random.default_rng(seed).choice([-0.03, 0.03])
        return shelve(scene, subgoal.Call(call.skill, call.arguments, [slipped]), seed)

    run = subgoal.Agent(SHELF, Slide(), simulator=noisy, simulations=300).run(Shelver(error=0))
    assert run.success and sum(event["event"] == "achieved" for event in run.events) >= 2 and run.steps < 100


def test_a_sampler_gives_the_controls_and_a_batch_simulator_is_counted():
    class Batched:
        def __init__(self):
            self.sizes = []

        def __call__(self, scene, call, seed):
            raise AssertionError("it has `batch`")

        def batch(self, scenes, calls, seeds):
            self.sizes.append(len(calls))
            assert pickle.loads(pickle.dumps(calls[0])).control == calls[0].control
            return map(shelve, scenes, calls, seeds)

    def sampler(scene, call, k, seed):
        assert call == f"(shelve {call.arguments[0]})"
        return np.random.default_rng(seed).choice([0, 0.375, 0.75, 5], size=k)

    simulator = Batched()
    decision = subgoal.Planner(SHELF, BOOKS, sampler=sampler, simulator=simulator, width=8).plan(simulations=300)
    assert (decision.stop, decision.simulations, sum(simulator.sizes)) == ("simulations", 300, 300)
    assert decision.plan_complete and decision.control[0] in (0, 0.375, 0.75) and max(simulator.sizes) >= 8


def fail(*_):
    raise ZeroDivisionError("the user's own")


@pytest.mark.parametrize(
    ("callback", "error", "message"),
    [
        ({"sampler": lambda *_: [[np.nan]]}, subgoal.InputError, r"the sampler, for \(shelve a\): it gave NaN"),
        ({"sampler": lambda *_: "left"}, subgoal.InputError, "the sampler, for .* no array of numbers"),
        ({"sampler": lambda *_: np.zeros((2, 1, 1))}, subgoal.InputError, "the sampler, for .* shape"),
        ({"sampler": fail}, ZeroDivisionError, "the user's own"),
        ({"simulator": fail}, ZeroDivisionError, "the user's own"),
        ({"simulator": lambda *_: {"nodes": [{"id": it} for it in "abc"]}}, subgoal.InputError, "has no number for"),
        ({"simulator": lambda *_: False}, subgoal.InputError, "the simulator, for .* not bool"),
        (
            {"simulator": lambda scene, *_: scene.replace(numbers={"(x a)": np.nan})},
            subgoal.InputError,
            r"the simulator, for .* NaN for \(x a\)",
        ),
    ],
)
def test_a_bad_callback_is_named(callback, error, message):
    with pytest.raises(error, match=message):
        subgoal.Planner(SHELF, BOOKS, **callback).plan(budget=20)
    with pytest.raises(error, match=message):
        subgoal.Agent(SHELF, Slide(), budget=20, **callback).run(Shelver(error=0))


def test_observed_numbers_go_with_facts():
    planner = subgoal.Planner(SHELF, BOOKS)
    planner.observe_facts(["(stands a)", "(stands b)"], {"(x a)": 0, "(x b)": 0.625, "(x c)": -1})
    assert 0.35 <= planner.plan().control[0] <= 0.375
    with pytest.raises(subgoal.InputError, match=r"lacks \(x a\)"):
        planner.observe_facts([])


def test_the_example_is_short_and_mostly_succeeds():
    example = Path(__file__).parents[1] / "examples/shuffleboard.py"
    assert len(example.read_text().splitlines()) < 60
    play = runpy.run_path(str(example))["play"]
    assert sum(play(seed) for seed in range(10)) >= 8


def spine_left(scene, call, count, seed):
    return [[0.125]]


def shelve_and_tip(scene, call, seed):
    return scene.replace(add=[f"(stands {it})" for it in "abc"], numbers={"(x a)": 0.5})


def test_skills_keep_their_sampler_and_simulator_through_pickling():
    skills = pickle.loads(pickle.dumps(SHELF.with_sampler(spine_left).with_simulator(shelve_and_tip, noisy=False)))
    decision = subgoal.Planner(skills, BOOKS).plan(budget=10)
    assert (decision.stop, len(decision.plan), list(decision.control)) == ("proved", 1, [0.125])


def test_a_log_is_held_against_what_an_exact_simulator_foresees():
    skills = SHELF.with_simulator(shelve_and_tip, noisy=False)
    step = {"subgoal": "(shelve b 0.125)", "scene": shelve_and_tip(BOOKS, None, 0)}
    episodes = [{"scene": BOOKS, "steps": [step], "end": "goal"}] * 4
    model = subgoal.train_value(skills, episodes, risk="learned", budget=0, steps=150)
    decision = subgoal.Planner(skills.with_sampler(lambda *_: [[0.125]]), BOOKS, model=model).plan(budget=4)
    assert decision.candidates[0].survival["achieved"] > 0.9


def test_an_agent_and_a_planner_with_a_proposer_keep_the_learned_sampler_and_the_doubts():
    log = []
    subgoal.Agent(SHELF, Slide()).run(Shelver(error=0.001), log=log)
    model = subgoal.train_value(SHELF, log * 4, risk="learned", budget=100, steps=20)
    search = {"model": model, "width": 4, "batch": 1}

    def drawn(**more):
        decision = subgoal.Planner(SHELF, BOOKS, **search, **more).plan(budget=1)
        return {candidate.subgoal for candidate in decision.candidates}

    assert drawn(proposer=lambda *_: []) == drawn()
    run = subgoal.Agent(SHELF, Slide(), **search, budget=1, replans=None).run(Shelver(error=0.001))
    assert run.events[0]["plan"][0] in drawn()
    with pytest.warns(UserWarning, match="`width`"):
        subgoal.Planner(SHELF, BOOKS.replace(numbers={"(width a)": 40}), model=model, proposer=lambda *_: [])


DOOR = subgoal.Skills.from_pddl("""(define (domain door) (:predicates (open)) (:functions (x ?t))
  (:action slide :parameters (?t) :control (?x - number)
    :precondition (and (>= ?x 0) (<= ?x 1)) :effect (assign (x ?t) ?x))
  (:action push :effect (open)))""")


def door(bolts):
    nodes = [{"id": f"bolt{number}", "x": x} for number, x in enumerate(bolts)]
    return subgoal.Scene.of({"graph": {"goal": "(open)"}, "nodes": nodes, "edges": []})


def slide_or_push(scene, call, seed):
    """Only the simulator knows that the door opens once every bolt is slid past the middle."""
    if call.skill == "slide":
        return scene.replace(numbers={f"(x {call.arguments[0]})": call.control[0]})
    return scene.replace(add=["(open)"]) if min(scene.numbers.values()) > 0.5 else None


def opening(bolts):
    """An episode that slides every bolt, whether or not that is needed."""
    start, steps = door(bolts), []
    for number in range(len(bolts)):
        bolts[number] = 0.75
        steps.append({"subgoal": f"(slide bolt{number} 0.75)", "scene": door(bolts)})
    steps.append({"subgoal": "(push)", "scene": door(bolts).replace(add=["(open)"])})
    return {"scene": start, "steps": steps, "end": "goal"}


def test_expert_iteration_teaches_the_steps_where_every_move_can_be_undone():
    skills = DOOR.with_simulator(slide_or_push, noisy=False)
    log = [opening(bolts) for bolts in np.random.default_rng(0).random((20, 3)).tolist()]
    model = subgoal.train_value(skills, log, risk="learned", strategy="greedy", budget=3000, steps=600)

    def solved(model):
        scene = door([0.25, 0.875, 0.375, 0.125])
        options = {"model": model, "strategy": "greedy", "width": 8, "batch": 1}
        planners = [subgoal.Planner(skills, scene, seed=seed, **options) for seed in range(10)]
        return sum(planner.plan(budget=100).plan_complete for planner in planners)

    assert solved(model) >= 8
    assert solved(None) <= 3


@pytest.mark.parametrize("effect", ["(assign (x ?t) 0.75)", "(and)"])
def test_a_move_that_only_the_simulator_reads_is_no_idle_try(effect):
    skills = subgoal.Skills.from_pddl(f"""(define (domain door) (:predicates (open)) (:functions (x ?t))
      (:action slide :parameters (?t) :effect {effect}) (:action push :effect (open)))""")

    def simulator(scene, call, seed):
        return scene.replace(numbers={"(x bolt0)": 0.75}) if call.skill == "slide" else slide_or_push(scene, call, seed)

    steps = [
        {"subgoal": "(slide bolt0)", "scene": door([0.751])},
        {"subgoal": "(push)", "scene": door([0.751]).replace(add=["(open)"])},
    ]
    log = [{"scene": door([0.25]), "steps": steps, "end": "goal"}]
    model = subgoal.train_value(skills.with_simulator(simulator, noisy=False), log, budget=0, steps=1)
    assert not model.report["learned_risk"]
