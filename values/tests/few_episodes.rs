//! What a short log teaches, in worlds whose risk is known.

use std::sync::Arc;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Limits, Options};
use subgoal_graph::{Decision, Fact, Loading, Object, Scene, SceneSearch, Skills};
use subgoal_values::*;

fn skills() -> Skills {
    let text = "(define (domain rack) (:predicates (there ?p)) (:functions (taken))
        (:action take :parameters (?p) :precondition (and (there ?p) (< (taken) 99))
          :effect (and (not (there ?p)) (increase (taken) 1))))";
    Skills::from_pddl(text, "rack").unwrap()
}

/// Pegs on a line, each with a place, a height and a colour. One that is taken is put far away.
struct Rack(Vec<[f64; 3]>);

/// The chance that a peg comes out, among the others that are left.
type Chance = fn(&[f64; 3], &[[f64; 3]]) -> f64;

fn even(_: &[f64; 3], _: &[[f64; 3]]) -> f64 {
    0.9
}

fn beside_taller(own: &[f64; 3], others: &[[f64; 3]]) -> f64 {
    0.98 * 0.3_f64
        .powi(others.iter().filter(|it| (it[0] - own[0]).abs() < 0.3 && it[1] > own[1]).count() as i32)
}

impl Rack {
    fn new(count: usize, rng: &mut impl Rng) -> Self {
        Self((0..count).map(|_| rng.random()).collect())
    }

    fn scene(&self, taken: &[usize]) -> Scene {
        let mut scene = Scene::default();
        for (peg, &[place, height, colour]) in self.0.iter().enumerate() {
            let place = if taken.contains(&peg) { 3.0 } else { place };
            let object =
                Object::new(&format!("p{peg}"), "object").with("place", [place]).with("height", [height]);
            let object = object.with("colour", [colour]);
            scene.add_object(if taken.contains(&peg) { object } else { object.flag("there") });
        }
        scene.set_goal("(forall (?p) (not (there ?p)))").unwrap();
        scene.with_numbers([(Fact::new("taken", []), taken.len() as f64)])
    }

    fn chances(&self, order: &[usize], chance: Chance) -> Vec<f64> {
        let left = |step: usize| Vec::from_iter(order[step + 1..].iter().map(|&peg| self.0[peg]));
        order.iter().enumerate().map(|(step, &peg)| chance(&self.0[peg], &left(step))).collect()
    }

    fn careless_episode(&self, chance: Chance, rng: &mut impl Rng) -> Episode {
        let mut order = Vec::from_iter(0..self.0.len());
        order.shuffle(rng);
        let lost = self.chances(&order, chance).into_iter().position(|chance| !rng.random_bool(chance));
        let step = |step: usize| {
            let after = self.scene(&order[..step + usize::from(Some(step) != lost)]);
            Step::to_scene(Fact::new("take", [&*format!("p{}", order[step])]), after)
        };
        let steps = (0..lost.map_or(order.len(), |lost| lost + 1)).map(step).collect();
        Episode::new("rack", self.scene(&[]), steps, if lost.is_some() { End::Failure } else { End::Goal })
    }

    /// The answer, and the true chance of its plan.
    fn plan(&self, model: &Model, chance: Chance) -> (Decision, f64) {
        let search = SceneSearch::new(
            skills(),
            &self.scene(&[]),
            Arc::new(model.clone()),
            Options::default(),
            &Loading::default(),
        );
        let decision = search.unwrap().plan(&Limits::unlimited().budget(500)).unwrap();
        assert!(decision.plan_complete, "{decision:?}");
        let order: Vec<usize> =
            decision.plan.iter().map(|step| step.arguments()[0][1..].parse().unwrap()).collect();
        let truth = self.chances(&order, chance).iter().product();
        (decision, truth)
    }
}

fn trained(episodes: usize, chance: Chance, seed: u64) -> (Model, Report) {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let log: Vec<_> = (0..episodes).map(|_| Rack::new(3, rng).careless_episode(chance, rng)).collect();
    let (model, report) = train(&skills(), &log, &Training::default().steps(10), &|_| {}).unwrap();
    let failure = report.failure.unwrap();
    assert!(failure.error <= failure.constant_error, "{report}");
    (model, report)
}

#[test]
fn numbers_that_do_not_matter_are_not_learned_and_the_interval_narrows_with_the_log() {
    let rack = Rack::new(3, &mut Pcg64Mcg::seed_from_u64(99));
    let [few, some, many] = [12, 100, 600].map(|episodes| {
        let (model, report) = trained(episodes, even, 1);
        let (decision, truth) = rack.plan(&model, even);
        let [low, high] = decision.interval.unwrap();
        assert!(
            low < decision.value && decision.value < high && decision.calibrated == (episodes > 12),
            "{decision:?}"
        );
        assert!(
            episodes < 600 || (decision.value - truth).abs() < 0.04 && report.skills[0].causes.is_empty(),
            "{report}"
        );
        high - low
    });
    assert!(few == 1.0 && some < 0.3 && some > many && many < 0.1, "{few}, {some} and {many}");
}

#[test]
fn a_long_task_is_not_called_calibrated_on_a_short_log_and_its_interval_holds_the_truth() {
    let rare: Chance = |_, _| 0.98;
    let (decision, truth) =
        Rack::new(30, &mut Pcg64Mcg::seed_from_u64(99)).plan(&trained(60, rare, 2).0, rare);
    let [low, high] = decision.interval.unwrap();
    assert!(!decision.calibrated && low < truth && truth < high, "{truth} against {decision:?}");
}

#[test]
fn what_is_learned_beside_two_neighbours_holds_among_five_where_the_search_leaves_them_in_place() {
    let (model, report) = trained(300, beside_taller, 3);
    let words = report.to_string();
    assert!(
        words.contains("`height` of a neighbour less that of argument 1 is above")
            && !words.contains("colour"),
        "{words}"
    );

    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path()).unwrap();
    let (model, rng) = (Model::load(folder.path(), Device::Cpu).unwrap(), &mut Pcg64Mcg::seed_from_u64(99));
    let plans: Vec<_> = (0..20).map(|_| Rack::new(6, rng).plan(&model, beside_taller)).collect();
    let mean = |of: fn(&(Decision, f64)) -> f64| plans.iter().map(of).sum::<f64>() / plans.len() as f64;
    let (truth, gap) = (mean(|it| it.1), mean(|it| (it.0.value - it.1).abs()));
    assert!(truth > 0.85 && gap < 0.15, "{truth}, with a gap of {gap}");

    let scene = Rack(vec![[0.5, 0.2, 0.5], [0.6, 0.8, 0.5]]).scene(&[]);
    let [short, tall] =
        ["p0", "p1"].map(|peg| model.risk(&skills(), &scene, &Fact::new("take", [peg])).unwrap());
    assert!(short.interval[0] > 0.5 && tall.interval[1] < 0.1, "{short:?} and {tall:?}");
}

#[test]
fn a_skill_that_has_always_failed_is_still_the_way_to_the_goal() {
    let never: Chance = |_, _| 0.0;
    let (decision, _) = Rack::new(2, &mut Pcg64Mcg::seed_from_u64(99)).plan(&trained(200, never, 4).0, never);
    assert!(decision.subgoal.is_some() && decision.upper > 0.0 && decision.value < 0.01, "{decision:?}");
}

#[test]
fn a_risk_that_comes_with_a_missing_number_is_learned() {
    let scene = |weight: Option<f64>, is_there: bool| {
        let peg = weight.into_iter().fold(Object::new("p0", "object"), |peg, it| peg.with("weight", [it]));
        let mut scene = Scene::default();
        scene.add_object(if is_there { peg.flag("there") } else { peg });
        scene.set_goal("(not (there p0))").unwrap();
        scene.with_numbers([(Fact::new("taken", []), f64::from(!is_there))])
    };
    let (rng, take) = (&mut Pcg64Mcg::seed_from_u64(5), Fact::new("take", ["p0"]));
    let episode = |_| {
        let weight = rng.random_bool(0.5).then(|| rng.random());
        let is_lost = rng.random_bool(if weight.is_some() { 0.05 } else { 0.7 });
        let steps = vec![Step::to_scene(take.clone(), scene(weight, is_lost))];
        Episode::new("rack", scene(weight, true), steps, if is_lost { End::Failure } else { End::Goal })
    };
    let log: Vec<_> = (0..300).map(episode).collect();
    let (model, report) = train(&skills(), &log, &Training::default().steps(10), &|_| {}).unwrap();
    let [weighed, unweighed] =
        [Some(0.5), None].map(|it| model.risk(&skills(), &scene(it, true), &take).unwrap());
    assert!(weighed.interval[1] < 0.15 && unweighed.interval[0] > 0.55, "{weighed:?} and {unweighed:?}");
    assert!(report.to_string().contains("argument 1 lacks `weight`"), "{report}");
}
