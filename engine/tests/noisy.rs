//! In a continuous world that can only be sampled, a search is no worse than its own greedy choice.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::*;

const STEPS: u32 = 5;
const MOVES: i64 = 7;

/// A place is in millionths, so no two draws land on the same one.
const UNIT: f64 = 1e6;
const SLIP: f64 = 0.15;

type Walker = Option<(u32, i64)>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Listed,
    Sampled,
    /// Sampled, in batches that are counted.
    Simulated,
}

/// A walk across ice of uneven thickness. A step goes up to 1.5 to either side, slips a little, and may break through.
struct Ice {
    phases: [f64; STEPS as usize],
    most_risk: f64,
    form: Form,
}

impl Ice {
    fn aim(place: i64, step: i64) -> f64 {
        place as f64 / UNIT + 0.5 * (step - MOVES / 2) as f64
    }

    fn risk(&self, taken: u32, aim: f64) -> f64 {
        self.most_risk * (0.5 + 0.5 * (aim + self.phases[taken as usize]).sin())
    }

    fn land(taken: u32, place: f64) -> Walker {
        Some((taken + 1, (place * UNIT) as i64))
    }

    /// It sees only the next step's risk, and that with an error.
    fn evaluate(&self, leaf: &Leaf<Walker, i64>, error: f64) -> Evaluation {
        let (taken, place) = leaf.state.unwrap();
        let later = (1.0 - 0.15 * self.most_risk).powi((STEPS - taken - 1) as i32);
        let value = |&step: &i64| {
            let aim = Self::aim(place, step);
            let seen =
                self.risk(taken, aim) + error * self.most_risk * (2.7 * aim + self.phases[0] * 9.0).sin();
            ((1.0 - seen.max(0.0)) * later) as f32
        };
        let values: Vec<f32> = leaf.subgoals.iter().map(value).collect();
        Evaluation::probability(values.iter().copied().fold(0.0, f32::max)).with_subgoal_values(values)
    }
}

impl Domain for Ice {
    type State = Walker;
    type Subgoal = i64;

    fn status(&self, walker: &Walker) -> Status {
        walker.map_or(Status::Failed, |(taken, _)| if taken == STEPS { Status::Goal } else { Status::Open })
    }

    fn subgoals(&self, _: &Walker, _: Ask<i64>) -> Result<Subgoals<i64>, BoxError> {
        Ok(Subgoals::All((0..MOVES).collect()))
    }

    fn outcomes(&self, walker: &Walker, &step: &i64, seed: u64) -> Result<Outcomes<Walker>, BoxError> {
        let (taken, place) = walker.unwrap();
        let (aim, mut rng) = (Self::aim(place, step), Pcg64Mcg::seed_from_u64(seed));
        let risk = self.risk(taken, aim);
        if self.form == Form::Listed {
            return Ok(Outcomes::Listed(vec![(None, risk), (Self::land(taken, aim), 1.0 - risk)]));
        }
        let has_broken = rng.random::<f64>() < risk;
        Ok(Outcomes::Sampled(if has_broken {
            None
        } else {
            Self::land(taken, aim + rng.random_range(-SLIP..SLIP))
        }))
    }

    fn simulated(&self) -> Simulated {
        if self.form == Form::Simulated { Simulated::WithNoise } else { Simulated::No }
    }
}

/// The mean chance of getting across in 200 walks, by a search of `budget` expansions or else by the greedy choice.
fn success(most_risk: f64, error: f64, form: Form, budget: Option<u64>) -> f64 {
    const WALKS: u64 = 200;
    let mut total = 0.0;
    for seed in 0..WALKS {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let ice = Ice { phases: [0.0; STEPS as usize].map(|_| rng.random_range(0.0..6.3)), most_risk, form };
        let mut evaluator =
            |leaves: &[Leaf<Walker, i64>]| Ok(leaves.iter().map(|it| ice.evaluate(it, error)).collect());
        let mut search = Search::new(&ice, Options::default().seed(seed).serial(true)).unwrap();
        let (mut walker, mut chance) = (Some((0, 0)), 1.0);
        while let Some((taken, place)) = walker.filter(|walker| walker.0 < STEPS) {
            let step = match budget {
                Some(budget) => {
                    search.run(&walker, &mut evaluator, &Limits::unlimited().budget(budget)).unwrap().subgoal
                }
                None => {
                    let values =
                        ice.evaluate(&Leaf::new(walker, (0..MOVES).collect()), error).subgoal_values.unwrap();
                    (0..MOVES).max_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]))
                }
            };
            let aim = Ice::aim(place, step.unwrap());
            chance *= 1.0 - ice.risk(taken, aim);
            walker = Ice::land(taken, aim + rng.random_range(-SLIP..SLIP));
        }
        total += chance;
    }
    total / WALKS as f64
}

#[test]
fn sampling_is_no_worse_than_greedy_at_any_budget_and_better_at_a_fair_one() {
    for (most_risk, error) in [(0.1, 0.1), (0.1, 0.4), (0.5, 0.1), (0.5, 0.4)] {
        let [greedy, listed] =
            [None, Some(300)].map(|budget| success(most_risk, error, Form::Listed, budget));
        for form in [Form::Sampled, Form::Simulated] {
            let sampled = [1, 30, 300].map(|budget| success(most_risk, error, form, Some(budget)));
            let all = format!(
                "risk {most_risk}, error {error}: greedy {greedy:.3}, listed {listed:.3}, {form:?} {sampled:.3?}"
            );
            println!("{all}");
            assert!(sampled.iter().all(|&it| it > greedy - 0.005), "{all}");
            assert!(sampled[2] > greedy + 0.005, "{all}");
        }
    }
}
