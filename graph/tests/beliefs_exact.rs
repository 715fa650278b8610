//! Seeded random tasks with hidden facts, against a solver that lists every world and every history.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Limits, Options};
use subgoal_graph::*;

/// A world is a set of the facts `f0` to `f5`. The last is the failure set.
type World = u8;
const BROKEN: usize = 5;
type Literal = (usize, bool);

/// With its probability, and if its condition holds, it sets a literal.
type Change = (Option<Literal>, f64, Literal);

/// Each can be used once, so that a history ends.
struct Skill {
    precondition: Option<Literal>,
    changes: Vec<Change>,
    sensor: Option<(usize, f64)>,
}

struct Puzzle {
    skills: Vec<Skill>,
    init: String,
    start: Vec<(World, f64)>,
    hidden: World,
    is_blind: bool,
    goal: Vec<Literal>,
}

fn holds(world: World, (fact, positive): Literal) -> bool {
    (world >> fact & 1 == 1) == positive
}

fn text((fact, positive): Literal) -> String {
    if positive { format!("(f{fact})") } else { format!("(not (f{fact}))") }
}

fn puzzle(rng: &mut Pcg64Mcg) -> Puzzle {
    let literal = |rng: &mut Pcg64Mcg| (rng.random_range(0..BROKEN), rng.random_bool(0.7));
    let skill = |rng: &mut Pcg64Mcg| {
        let change = |rng: &mut Pcg64Mcg| {
            let target = if rng.random_bool(0.25) { (BROKEN, true) } else { literal(rng) };
            let chances: &[f64] = if target.0 == BROKEN { &[0.05, 0.2, 0.9] } else { &[1.0, 1.0, 0.7] };
            (rng.random_bool(0.5).then(|| literal(rng)), *chances.choose(rng).unwrap(), target)
        };
        Skill {
            precondition: rng.random_bool(0.4).then(|| literal(rng)),
            changes: (0..rng.random_range(0..=3)).map(|_| change(rng)).collect(),
            sensor: rng.random_bool(0.5).then(|| (rng.random_range(0..4), *[1.0, 0.8].choose(rng).unwrap())),
        }
    };
    let (pair, worlds) = match rng.random_range(0..4) {
        0 => ("(oneof (f0) (f1))", vec![(1, 0.5), (2, 0.5)]),
        1 => ("(or (f0) (not (f1)))", vec![(0, 1.0 / 3.0), (1, 1.0 / 3.0), (3, 1.0 / 3.0)]),
        2 => ("(probabilistic 0.5 (f0) 0.3 (and (f0) (f1)))", vec![(0, 0.2), (1, 0.5), (3, 0.3)]),
        _ => ("(unknown (f0)) (probabilistic 0.1 (f1))", vec![(0, 0.45), (1, 0.45), (2, 0.05), (3, 0.05)]),
    };
    let third: f64 = *[0.0, 0.3, 0.8].choose(rng).unwrap();
    let start = worlds
        .iter()
        .flat_map(|&(world, chance)| [(world, chance * (1.0 - third)), (world | 4, chance * third)]);
    Puzzle {
        skills: (0..5).map(|_| skill(rng)).collect(),
        init: if third > 0.0 { format!("{pair} (probabilistic {third} (f2))") } else { pair.to_owned() },
        start: start.collect(),
        hidden: if third > 0.0 { 7 } else { 3 },
        is_blind: rng.random_bool(0.3),
        goal: (0..rng.random_range(1..=2)).map(|_| (rng.random_range(1..BROKEN), true)).collect(),
    }
}

impl Puzzle {
    fn pddl(&self) -> String {
        let change = |&(condition, chance, target): &Change| {
            format!(
                "(when {} (probabilistic {chance} {}))",
                condition.map_or("(and)".into(), text),
                text(target)
            )
        };
        let skill = |(place, skill): (usize, &Skill)| {
            format!(
                "(:action a{place} :precondition (and (not (used{place})) {}) :effect (and (used{place}) {}) {})\n",
                skill.precondition.map_or(String::new(), text),
                skill.changes.iter().map(change).collect::<String>(),
                skill.sensor.map_or(String::new(), |(fact, right)| format!(
                    ":observe (probabilistic {right} (f{fact}))"
                )),
            )
        };
        format!(
            "(define (domain d) (:requirements {}) (:predicates {})\n{})
             (define (problem p) (:domain d) (:init {}) (:goal (and {})) (:constraints (always (not (f{BROKEN})))))",
            if self.is_blind { ":contingent" } else { ":adl" },
            (0..=BROKEN).map(|it| format!("(f{it}) (used{it})")).collect::<String>(),
            self.skills.iter().enumerate().map(skill).collect::<String>(),
            self.init,
            self.goal.iter().copied().map(text).collect::<String>(),
        )
    }

    /// The most weight of these `worlds` that can be won with the skills that are not `used`.
    fn best(&self, worlds: &[(World, f64)], used: u8) -> f64 {
        let won =
            worlds.iter().filter(|it| self.goal.iter().all(|&part| holds(it.0, part))).map(|it| it.1).sum();
        let after = |(place, skill): (usize, &Skill)| {
            let mut sights = BTreeMap::<_, BTreeMap<World, f64>>::new();
            for &(world, weight) in
                worlds.iter().filter(|it| skill.precondition.is_none_or(|need| holds(it.0, need)))
            {
                let mut ways = vec![([0, 0], weight)];
                for &(_, chance, (fact, positive)) in
                    skill.changes.iter().filter(|it| it.0.is_none_or(|it| holds(world, it)))
                {
                    let set = |mut sets: [World; 2]| {
                        sets[usize::from(positive)] |= 1 << fact;
                        sets
                    };
                    ways = ways
                        .iter()
                        .flat_map(|&(sets, own)| [(sets, own * (1.0 - chance)), (set(sets), own * chance)])
                        .collect();
                }
                for (next, weight) in
                    ways.into_iter().map(|([removed, added], weight)| (world & !removed | added, weight))
                {
                    let (fact, right) = skill.sensor.unwrap_or((BROKEN, 1.0));
                    for (is_right, share) in [(true, right), (false, 1.0 - right)] {
                        if weight * share > 0.0 && !holds(next, (BROKEN, true)) {
                            let sight = (
                                if self.is_blind { 0 } else { next & !self.hidden },
                                holds(next, (fact, is_right)),
                            );
                            *sights.entry(sight).or_default().entry(next).or_default() += weight * share;
                        }
                    }
                }
            }
            sights.into_values().map(|own| self.best(&Vec::from_iter(own), used | 1 << place)).sum::<f64>()
        };
        self.skills.iter().enumerate().filter(|it| used >> it.0 & 1 == 0).map(after).fold(won, f64::max)
    }
}

/// The chance of the goal by the tree from `step` on.
fn chance_by(tree: &[TreeStep], step: usize) -> f64 {
    let onward = |it: &TreeOutcome| {
        it.next.map_or(f64::from(it.status == subgoal_engine::Status::Goal), |next| chance_by(tree, next))
    };
    tree[step].outcomes.iter().map(|it| it.probability * onward(it)).sum()
}

#[test]
fn a_thousand_tasks_are_proved_at_their_exact_values_and_their_trees_earn_those() {
    let (mut between, mut branching) = (0, 0);
    for seed in 0..1000 {
        let puzzle = puzzle(&mut Pcg64Mcg::seed_from_u64(seed));
        let (text, exact) = (puzzle.pddl(), puzzle.best(&puzzle.start, 0));
        let (skills, scene) = (Skills::from_pddl(&text, "d").unwrap(), Scene::from_pddl(&text, "p").unwrap());
        let loading = Loading::default().keep_all_facts(seed % 4 == 0);
        let mut search =
            SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &loading)
                .unwrap();
        let first = search.plan(&Limits::unlimited().budget(2)).unwrap();
        assert!(
            [first.lower - 1e-9, exact, first.upper + 1e-9].is_sorted(),
            "{seed}: {exact} {first:?}\n{text}"
        );
        let last = search.plan(&Limits::unlimited().budget(100_000)).unwrap();
        assert!(
            last.certified && (last.lower - exact).abs() < 1e-6 && (last.upper - exact).abs() < 1e-6,
            "{seed}: {exact} {last:?}\n{text}"
        );
        if exact > 0.0 && !last.tree.is_empty() {
            assert!((chance_by(&last.tree, 0) - exact).abs() < 1e-6, "{seed}: {exact} {last:?}\n{text}");
        }
        between += usize::from(exact > 0.0 && exact < 0.999);
        branching += usize::from(
            last.tree.iter().any(|step| step.outcomes.iter().filter(|it| it.next.is_some()).count() > 1),
        );
    }
    assert!(between > 400 && branching > 100, "{between} {branching}");
}
