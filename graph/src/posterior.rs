//! How sure a scorer is of the risk that it has learned, and what that makes of an answer.

use subgoal_engine::Answer;

/// An answer is no probability to act on if the doubt about its risk spans more than this.
const WIDEST: f64 = 0.3;

/// What a scorer's data leave open about the learned risk of some steps.
#[derive(Clone, Debug)]
pub struct Posterior {
    /// `[steps, draws]`: the chance of getting through each step, by each of several equally likely views of the risk. It is
    /// empty where the scorer has only one view.
    pub draws: Vec<Vec<f32>>,
    /// Whether that risk has held on data that it was not fitted to, in scenes like these.
    pub is_calibrated: bool,
    /// Whether the data were too few to show what the risk depends on. The views may then all be wrong alike, and give no range.
    pub is_premature: bool,
}

impl Posterior {
    /// That of a scorer which takes its risk for known.
    pub fn none() -> Self {
        Self { draws: Vec::new(), is_calibrated: true, is_premature: false }
    }

    /// The chance of getting through all the steps, as a factor on the product of the steps' means: its mean, and the range of
    /// nine views in ten. A view that is wrong about one step is wrong about the next, so the errors add up along a plan.
    pub fn factors(&self) -> Option<(f64, [f64; 2])> {
        let mut factors = vec![1.0; self.draws.first().filter(|_| !self.is_premature)?.len()];
        for step in &self.draws {
            let mean = mean(step.iter().copied()).max(f64::MIN_POSITIVE);
            factors.iter_mut().zip(step).for_each(|(factor, &own)| *factor *= f64::from(own) / mean);
        }
        let mean = (factors.iter().sum::<f64>() / factors.len() as f64).max(1.0);
        Self::range(factors).map(|[low, high]| (mean, [low.min(mean), high.max(mean)]))
    }

    /// The range in which one more of these `views` would lie nine times in ten. Fewer than 19 give none.
    pub fn range(mut views: Vec<f64>) -> Option<[f64; 2]> {
        views.sort_unstable_by(f64::total_cmp);
        let outside = ((views.len() + 1) / 20).checked_sub(1)?;
        Some([views[outside], views[views.len() - 1 - outside]])
    }

    /// For each step, the bits that one try of it is expected to tell of which view is right. Choosing by this is Bayesian
    /// active learning by disagreement.
    pub fn information(&self) -> impl Iterator<Item = f64> {
        let entropy = |chance: f64| -> f64 {
            [chance, 1.0 - chance].into_iter().filter(|&it| it > 0.0).map(|it| -it * it.log2()).sum()
        };
        self.draws.iter().map(move |step| {
            entropy(mean(step.iter().copied())) - mean(step.iter().map(|&own| entropy(own.into()) as f32))
        })
    }

    /// Restates `answer`, whose plan has these steps, and gives it its interval. What the search only guesses may come to nothing.
    pub(crate) fn qualify<Subgoal>(&self, answer: &mut Answer<Subgoal>) {
        answer.calibrated &= self.is_calibrated;
        let Some((mean, [low, high])) = self.factors() else { return };
        let most = (answer.value * high).min(1.0);
        answer.interval = Some([(answer.lower * low).min(1.0), most]);
        answer.calibrated &= most - answer.value * low <= WIDEST;
        let candidates = answer.candidates.iter_mut().map(|it| [&mut it.value, &mut it.lower, &mut it.upper]);
        for number in candidates.chain([[&mut answer.value, &mut answer.lower, &mut answer.upper]]).flatten()
        {
            *number = (*number * mean).min(1.0);
        }
    }
}

fn mean(numbers: impl ExactSizeIterator<Item = f32>) -> f64 {
    let count = numbers.len().max(1);
    numbers.map(f64::from).sum::<f64>() / count as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubt_grows_along_a_plan_and_only_disagreement_is_worth_a_try() {
        let views: Vec<f32> = (0..39).map(|view| 0.9 + 0.002 * (view - 19) as f32).collect();
        let factors =
            |steps| Posterior { draws: vec![views.clone(); steps], ..Posterior::none() }.factors().unwrap();
        assert!((factors(1).1[0] - 0.96).abs() < 1e-6 && (factors(10).1[1] - 1.04_f64.powi(10)).abs() < 1e-4);
        assert!(factors(1).0 < 1.0001 && factors(30).0 > 1.25);

        let draws = vec![vec![0.5, 0.5], vec![0.0, 1.0]];
        assert_eq!(Vec::from_iter(Posterior { draws, ..Posterior::none() }.information()), [0.0, 1.0]);
    }
}
