//! Exact values of a Markov chain by sparse state elimination. It never subtracts, so a loop that is
//! left with a tiny probability loses no precision.

use std::collections::BTreeMap;

use crate::pace::Clock;

/// One state of a chain: its value is `reward` plus the weighted values of its `links`.
pub(super) struct Row {
    /// The probability of leaving the chain. With the links' weights it sums to 1.
    pub exit: f64,
    pub reward: f64,
    pub links: Vec<(usize, f64)>,
}

impl Row {
    pub fn expectation(&self, values: &[f64]) -> f64 {
        self.reward + self.links.iter().map(|&(to, weight)| weight * values[to]).sum::<f64>()
    }
}

/// The value of each state, unless fill-in uses up `allowance`, the time runs out or a state cannot leave.
pub(super) fn evaluate(chain: &[Row], allowance: &mut usize, clock: &Clock) -> Option<Vec<f64>> {
    // Each reduced row links only to later states.
    let mut reduced: Vec<Row> = Vec::with_capacity(chain.len());
    let mut links = BTreeMap::new();
    for (state, row) in chain.iter().enumerate() {
        if state % 256 == 0 && clock.interruption().is_some() {
            return None;
        }
        let (mut exit, mut reward) = (row.exit, row.reward);
        row.links.iter().for_each(|&(to, weight)| *links.entry(to).or_insert(0.0) += weight);
        while let Some(entry) = links.first_entry().filter(|entry| *entry.key() < state) {
            let (earlier, weight) = entry.remove_entry();
            let earlier = &reduced[earlier];
            *allowance = allowance.checked_sub(earlier.links.len() + 1)?;
            exit += weight * earlier.exit;
            reward += weight * earlier.reward;
            earlier.links.iter().for_each(|&(to, onward)| *links.entry(to).or_insert(0.0) += weight * onward);
        }
        links.remove(&state);
        let moved = exit + links.values().sum::<f64>();
        if moved <= 0.0 {
            return None;
        }
        let links = std::mem::take(&mut links).into_iter().map(|(to, weight)| (to, weight / moved)).collect();
        reduced.push(Row { exit: exit / moved, reward: reward / moved, links });
    }
    let mut values = vec![0.0; chain.len()];
    for (state, row) in reduced.iter().enumerate().rev() {
        values[state] = row.expectation(&values);
    }
    Some(values)
}
