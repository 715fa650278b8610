"""Risks of the user's own, a model's estimate of one subgoal, and an agent that learns from its tries."""

import random

import numpy as np
import pytest

import subgoal

SKILLS = subgoal.Skills.from_pddl("""(define (domain bench)
      (:predicates (done ?p) (beside ?p ?q))
    (:functions (wear ?p))
    (:action pinch :parameters (?p) :precondition (and (not (done ?p)) (< (wear ?p) 9))
        :effect (and (done ?p) (increase (wear ?p) 1)))
    (:action scoop :parameters (?p) :precondition (not (done ?p)) :effect (done ?p)))""")


def bench(masses, done=()):
    nodes = [
        {"id": f"p{it}", "mass": mass, "size": [it, 2.0], "wear": 0, "done": it in done}
        for it, mass in enumerate(masses)
    ]
    edges = [{"source": "p0", "target": "p1", "relation": "beside"}]
    return {"graph": {"goal": "(forall (?p) (done ?p))"}, "nodes": nodes, "edges": edges}


def by_mass(states, subgoals):
    """A pinch fails as often as its part is heavy, and a scoop one time in four."""
    masses = np.take_along_axis(states.numbers("mass")[..., 0], subgoals.arguments[..., 0], 1)
    return np.where(subgoals.skills == states.skills.index("pinch"), masses, 0.25)


def test_a_risk_function_gets_whole_scenes_and_arrays_and_its_risk_counts():
    batches = []

    def risk(states, subgoals):
        batches.append((states, subgoals))
        return by_mass(states, subgoals)

    decision = subgoal.Planner(SKILLS, bench([0.1, 0.6]), risk=risk).plan()
    assert sorted(decision.plan) == ["(pinch p0)", "(scoop p1)"] and decision.value == pytest.approx(0.9 * 0.75)
    assert (decision.stop, decision.certified, decision.calibrated, decision.interval) == (
        "exhausted",
        False,
        True,
        [0, 1],
    )

    states, subgoals = batches[1]
    assert states.objects == ["p0", "p1"] and states.numbers("size")[0].tolist() == [[0, 2], [1, 2]]
    assert states.holds("beside")[0].tolist() == [[False, True], [False, False]] and subgoals.controls.shape[2] == 0
    for facts, scene, done, wear in zip(
        states, states.scenes, states.holds("done"), states.numbers("wear"), strict=True
    ):
        assert facts == {f"(done p{it})" for it in np.flatnonzero(done)} and scene.number("mass", "p1") == 0.6
        assert wear[:, 0].tolist() == [scene.number("wear", "p0"), scene.number("wear", "p1")]
    assert states.numbers("wear").max() == 1
    with pytest.raises(subgoal.InputError, match="no object has a number `weight`"):
        states.numbers("weight")


def test_an_evaluators_risks_are_not_overruled_and_a_sure_failure_proves_nothing():
    def evaluator(states, subgoals):
        return subgoal.Evaluation(
            np.ones(len(states)), risks=[[0.99 if it.skill == "pinch" else 1 for it in own] for own in subgoals]
        )

    decision = subgoal.Planner(SKILLS, bench([1, 1], [1]), evaluator=evaluator).plan()
    assert (
        decision.plan == ["(pinch p0)"] and decision.value == pytest.approx(0.01, abs=1e-6) and not decision.certified
    )
    hopeless = subgoal.Planner(SKILLS, bench([1, 1]), risk=lambda _, subgoals: np.ones(subgoals.skills.shape)).plan()
    assert hopeless.status == "open" and hopeless.subgoal is not None and hopeless.upper > 0


def test_idle_tries_are_repeated_at_their_risk():
    def risk(_, subgoals):
        return np.broadcast_to([0.1, 0.5], (*subgoals.skills.shape, 2))

    assert subgoal.Planner(SKILLS, bench([1, 1], [1]), risk=risk).plan().value == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (0.5, "a row for each"),
        ([[0.5]], "have the shape"),
        ([[0, 0, 0, 1.5]], "from 0 to 1"),
        ([[np.nan] * 4], "from 0 to 1"),
    ],
)
def test_a_malformed_risk_is_refused(answer, cause):
    with pytest.raises(subgoal.InputError, match=cause):
        subgoal.Planner(SKILLS, bench([1, 1]), risk=lambda *_: answer).plan()


class Bench:
    """Three parts. `risks(skill, mass)` is the chance that a try fails."""

    def __init__(self, rng, risks):
        self.rng, self.risks, self.masses, self.done, self.worn = (
            rng,
            risks,
            [rng.random() for _ in range(3)],
            set(),
            set(),
        )

    def scene(self):
        scene = bench(self.masses, self.done)
        for part in self.worn:
            scene["nodes"][part]["wear"] = 1
        return scene

    def observe(self, wanted):
        self.skill, self.part = wanted.skill, int(wanted.arguments[0][1:])
        return subgoal.Observation(wanted.skill, [0])

    def act(self, _):
        if self.part not in self.done:
            if self.rng.random() < self.risks(self.skill, self.masses[self.part]):
                return "failed"
            self.done.add(self.part)
            self.worn |= {self.part} if self.skill == "pinch" else set()
        return "open"


class Still:
    def draw(self, *_):
        return np.zeros((1, 1))


def trained(risks, episodes):
    rng, log, agent = random.Random(0), [], subgoal.Agent(SKILLS, Still(), explore=1.0)
    for seed in range(episodes):
        agent.run(Bench(rng, risks), seed=seed, log=log)
    return subgoal.train_value(SKILLS, log, steps=20)


def usual(skill, _):
    return 0.05 if skill == "pinch" else 0.2


@pytest.fixture(scope="module")
def model():
    return trained(usual, 300)


def test_a_model_gives_one_subgoals_risk_with_its_interval(model):
    estimate = model.risk(SKILLS, bench([0.5, 0.5]), "(scoop p0)")
    assert estimate.interval[0] < estimate.risk < estimate.interval[1] and abs(estimate.risk - 0.2) < 0.05
    with pytest.raises(subgoal.InputError, match=r"\(scoop p0\) is not applicable"):
        model.risk(SKILLS, bench([0.5, 0.5], [0]), "(scoop p0)")


def test_a_models_interval_stands_beside_a_proposer_and_not_beside_a_further_risk(model):
    parts = {}, {"proposer": lambda *_: ["(scoop p0)"]}, {"risk": by_mass}
    alone, proposed, risky = (subgoal.Planner(SKILLS, bench([0.1, 0.1]), model=model, **it).plan() for it in parts)
    assert proposed.interval == pytest.approx(alone.interval) and risky.interval == [0, 1]
    assert risky.value == pytest.approx(0.81 * alone.value, abs=0.01)


def test_an_agent_follows_a_world_whose_risk_trebles_says_so_and_stores_it(model, tmp_path):
    rng, agent = random.Random(1), subgoal.Agent(SKILLS, Still(), model=model)
    before = [agent.run(Bench(rng, usual)) for _ in range(40)]
    assert abs(before[-1].predicted - 0.95**3) < 0.06 and not agent.mismatches

    after = [agent.run(Bench(rng, lambda *it: 3 * usual(*it))) for _ in range(150)]
    assert abs(np.mean([it.predicted for it in after[50:]]) - 0.85**3) < 0.1
    assert any(event["event"] == "drifted" for run in after for event in run.events)
    assert "no longer matches the model: `pinch` fails in" in agent.mismatches[0]

    agent.save_experience(tmp_path / "experience.json")
    agents = [agent, subgoal.Agent(SKILLS, Still(), model=model, experience=tmp_path / "experience.json")]
    own, stored = (it.run(Bench(random.Random(2), usual)).predicted for it in agents)
    assert own == pytest.approx(stored) and own < 0.75


def test_an_agent_leaves_a_skill_that_has_worn_out_unless_it_is_frozen(model):
    def worn(skill, _):
        return 0.6 if skill == "pinch" else 0.2

    def scoops(frozen, seed):
        rng, agent = random.Random(seed), subgoal.Agent(SKILLS, Still(), model=model, frozen=frozen)
        plans = [agent.run(Bench(rng, worn)).events[0]["plan"] for _ in range(100)]
        return sum(all("scoop" in step for step in plan) for plan in plans)

    assert sum(scoops(False, seed) for seed in range(5)) > 350 and scoops(True, 0) == 0


def test_exploring_asks_about_the_skill_that_the_model_has_never_seen():
    def careless(*_):
        return 0.1

    rng, log = random.Random(0), []
    pinching = subgoal.Agent(SKILLS, Still(), planner=lambda *_: ["(pinch p0)", "(pinch p1)", "(pinch p2)"])
    for _ in range(150):
        pinching.run(Bench(rng, careless), log=log)
    agent = subgoal.Agent(SKILLS, Still(), model=subgoal.train_value(SKILLS, log, steps=20), explore=1.0)
    runs = [agent.run(Bench(rng, careless), seed=seed) for seed in range(20)]
    tries = [event["subgoal"] for run in runs for event in run.events if event["event"] == "began"]
    assert sum("scoop" in it for it in tries) > 0.9 * len(tries)


def test_an_evaluations_predictions_follow_its_own_conditions(model):
    class Shaky:
        skills = SKILLS

        def world(self, case):
            return Bench(random.Random(case.seed), lambda *_: 0.4)

    results = subgoal.Agent(SKILLS, Still(), model=model).evaluate(Shaky(), episodes=150)
    wins = np.mean([it.success for it in results.episodes])
    assert results.episodes[0].predicted > 0.8 and wins < 0.35 and abs(results.calibration.predicted - wins) < 0.07


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (('"version": 1', '"version": 2'), "version 2"),
        (('"bench"', '"desk"'), "other skills"),
        (("0.9", "-0.9"), "damaged"),
    ],
)
def test_foreign_experience_is_refused(tmp_path, edit, cause):
    file = tmp_path / "experience.json"
    subgoal.Agent(SKILLS, Still()).save_experience(file)
    file.write_text(file.read_text().replace(*edit))
    with pytest.raises(subgoal.InputError, match=cause):
        subgoal.Agent(SKILLS, Still(), experience=file)


def test_a_risk_that_must_be_run_is_not_put_off_by_moving_things_about():
    skills = subgoal.Skills.from_pddl("""(define (domain bench)
      (:predicates (busy) (held ?b) (in-way ?b) (wanted ?b) (done))
      (:functions (x ?b))
      (:action pick :parameters (?b) :precondition (and (not (busy)) (>= (x ?b) 0))
        :effect (and (busy) (held ?b) (not (in-way ?b))))
      (:action put :parameters (?b) :control (?x) :precondition (and (held ?b) (>= ?x 0) (<= ?x 1))
        :effect (and (not (busy)) (not (held ?b)) (assign (x ?b) ?x)))
      (:action deliver :parameters (?b) :precondition (and (held ?b) (wanted ?b) (forall (?o) (not (in-way ?o))))
        :effect (done)))""")
    nodes = [{"id": name, "x": 0.5} for name in ("block", "jar", "vase")]
    scene = {"graph": {"goal": "(done)", "facts": ["(wanted block)", "(in-way jar)", "(in-way vase)"]}, "nodes": nodes}

    def risk(states, subgoals):
        return [[0.4 * (it.skill == "pick" and "block" not in it.arguments) for it in own] for own in subgoals]

    def hopeful(states, subgoals):
        after = np.where(subgoals.skills == states.skills.index("deliver"), 1, 0.99)
        return subgoal.Evaluation([0.99] * len(states), subgoal_values=after)

    decision = subgoal.Planner(skills, scene, evaluator=hopeful, risk=risk, width=8, batch=4).plan(budget=256)
    assert decision.plan_complete and len(decision.plan) == 6
    assert decision.value == pytest.approx(0.36, abs=1e-3)
