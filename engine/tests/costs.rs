//! Costs, against the enumeration of all policies of small random domains.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::*;

const OPEN: usize = 5;
const GOAL: usize = OPEN;
const FAILED: usize = OPEN + 1;
const SUBGOALS: usize = 3;

struct Subgoal {
    cost: f64,
    outcomes: Vec<(usize, f64)>,
}

struct Random(Vec<[Subgoal; SUBGOALS]>);

impl Random {
    fn new(seed: u64, has_cycles: bool) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let mut subgoal = |state: usize| {
            let first = if has_cycles { 0 } else { state + 1 };
            let chances: &[f64] = [&[1.0][..], &[0.5, 0.5], &[0.75, 0.25]][rng.random_range(0..3)];
            let outcomes = chances.iter().map(|&chance| (rng.random_range(first..=FAILED), chance)).collect();
            Subgoal { cost: [1.0, 2.0, 7.0, 40.0][rng.random_range(0..4)], outcomes }
        };
        Self((0..OPEN).map(|state| std::array::from_fn(|_| subgoal(state))).collect())
    }

    /// The probability of the goal from each state, and the expected cost while `is_hopeful` states last.
    fn evaluate(&self, policy: usize, is_hopeful: &[bool]) -> [[f64; FAILED + 1]; 2] {
        let [mut wins, mut costs] = [[0.0; FAILED + 1]; 2];
        wins[GOAL] = 1.0;
        for _ in 0..4000 {
            let before = [wins, costs];
            for state in (0..OPEN).rev().filter(|&state| is_hopeful[state]) {
                let subgoal = &self.0[state][policy / SUBGOALS.pow(state as u32) % SUBGOALS];
                let expected =
                    |of: &[f64]| subgoal.outcomes.iter().map(|&(to, chance)| chance * of[to]).sum::<f64>();
                wins[state] = expected(&wins);
                costs[state] = subgoal.cost + expected(&costs);
            }
            if before == [wins, costs] {
                break;
            }
        }
        [wins, costs]
    }

    /// The probability and the cost from state 0 of each policy that gives up nowhere.
    fn policies(&self) -> Vec<[f64; 2]> {
        let all = |is_hopeful: Vec<bool>| {
            (0..SUBGOALS.pow(OPEN as u32)).map(move |it| self.evaluate(it, &is_hopeful))
        };
        let wins: Vec<_> = all(vec![true; OPEN]).map(|[wins, _]| wins).collect();
        let is_hopeful: Vec<bool> =
            (0..OPEN).map(|state| wins.iter().any(|wins| wins[state] > 0.0)).collect();
        let never_gives_up =
            |[wins, _]: &[[f64; FAILED + 1]; 2]| (0..OPEN).all(|it| !is_hopeful[it] || wins[it] > 0.0);
        all(is_hopeful.clone()).filter(never_gives_up).map(|[wins, costs]| [wins[0], costs[0]]).collect()
    }

    fn plan(&self, limits: &Limits) -> Answer<usize> {
        Search::new(self, Options::default().batch(1)).unwrap().run(&0, &mut Uninformed, limits).unwrap()
    }
}

impl Domain for Random {
    type State = usize;
    type Subgoal = usize;

    fn status(&self, &state: &usize) -> Status {
        match state {
            GOAL => Status::Goal,
            FAILED => Status::Failed,
            _ => Status::Open,
        }
    }

    fn subgoals(&self, _: &usize, _: Ask<usize>) -> Result<Subgoals<usize>, BoxError> {
        Ok(Subgoals::All((0..SUBGOALS).collect()))
    }

    fn outcomes(&self, &state: &usize, &subgoal: &usize, _: u64) -> Result<Outcomes<usize>, BoxError> {
        Ok(Outcomes::Listed(self.0[state][subgoal].outcomes.clone()))
    }

    fn cost(&self, &state: &usize, &subgoal: &usize) -> Option<f64> {
        Some(self.0[state][subgoal].cost)
    }
}

fn least_cost(policies: &[[f64; 2]], probability: f64) -> f64 {
    policies.iter().filter(|it| it[0] >= probability - 1e-9).map(|it| it[1]).fold(f64::INFINITY, f64::min)
}

#[test]
fn the_answer_costs_what_the_cheapest_of_the_safest_policies_does() {
    let mut improved = 0;
    for seed in 0..300 {
        let domain = Random::new(seed, seed % 2 == 0);
        let (policies, answer) = (domain.policies(), domain.plan(&Limits::default()));
        let Some(cost) = answer.cost.filter(|_| answer.lower > 0.0) else { continue };
        let least = least_cost(&policies, answer.lower);
        assert!((cost - least).abs() < 1e-3 * least, "seed {seed}: {cost}, not {least}");
        improved += usize::from(domain.plan(&Limits::default().economise(false)).cost > Some(cost + 1e-6));
    }
    assert!(improved > 30, "{improved}");
}

#[test]
fn no_policy_that_is_safe_enough_is_cheaper_than_the_answer() {
    for seed in 0..300 {
        let domain = Random::new(seed, false);
        let policies = domain.policies();
        for asked in [0.2, 0.5, 0.7] {
            let (answer, least) =
                (domain.plan(&Limits::default().at_least(asked)), least_cost(&policies, asked));
            assert_eq!(answer.reached, Some(least.is_finite()), "seed {seed}");
            if least.is_finite() {
                assert!(
                    answer.lower >= asked - 1e-9 && answer.cost.unwrap() <= least + 1e-6,
                    "seed {seed}: {answer:?}"
                );
            }
        }
    }
}
