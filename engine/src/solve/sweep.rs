//! Converges one strongly connected component of a model that has no end components left.

use std::ops::Range;

use super::Solved;
use super::eliminate::{Row, evaluate};
use super::model::Model;
use crate::backup::{LANES, Lane, Values};
use crate::pace::Clock;

/// A sweep that moves no value further than this has converged.
const STILL: f64 = 1e-14;

/// The sweeps, and the size of component that is solved exactly, at the least effort.
const SWEEPS: usize = 12;
const EXACT_NODES: usize = 512;

/// The most rounds of policy iteration.
const IMPROVEMENTS: usize = 64;

pub(super) fn converge(model: &mut Model, component: Range<usize>, effort: u32, clock: &Clock) -> Solved {
    if component.len() == 1 {
        sweep(model, component, Values::exactly(1.0));
        return Solved { work: 0, converged: true };
    }
    let choices = model.choices.span(component.start).start..model.choices.span(component.end - 1).end;
    let cap = best_way_out(model, &component, choices.clone());
    let scale = 1 << (2 * effort);
    let mut solved = Solved { work: 0, converged: false };
    for _ in 0..SWEEPS * scale {
        solved.work += choices.len() / 2;
        solved.converged = sweep(model, component.clone(), cap) <= STILL;
        if solved.converged || clock.interruption().is_some() {
            return solved;
        }
    }
    // Sweeps crawl through a loop that is rarely left, such as a bet won one time in a million.
    if effort > 0 || component.len() <= EXACT_NODES {
        let mut allowance = (200 * choices.len() + 20_000) * scale;
        solved.work += allowance;
        let exact = LANES.map(|lane| iterate_policy(model, &component, lane, &mut allowance, clock));
        solved.work -= allowance;
        solved.converged = exact.iter().all(Option::is_some);
        for (offset, node) in component.enumerate() {
            let mut new = model.values[node];
            for (lane, values) in LANES.into_iter().zip(&exact) {
                new[lane] = values.as_ref().map_or(new[lane], |values| values[offset]);
            }
            model.values[node] = model.values[node].tighten(new);
        }
    }
    solved
}

/// One Gauss-Seidel sweep. Returns the largest change.
fn sweep(model: &mut Model, nodes: Range<usize>, cap: Values) -> f64 {
    let mut change = 0.0_f64;
    for node in nodes {
        let mut new = model
            .choices
            .span(node)
            .fold(model.floors[node], |best, choice| best.max(model.action_value(choice)));
        LANES.into_iter().for_each(|lane| new[lane] = new[lane].min(cap[lane]));
        let new = model.values[node].tighten(new);
        change = change.max(new.distance(model.values[node]));
        model.values[node] = new;
    }
    change
}

/// No node is worth more than the best way out of its component. This makes a hopeless loop exactly 0.
fn best_way_out(model: &Model, component: &Range<usize>, choices: Range<usize>) -> Values {
    let floors = model.floors[component.clone()].iter().copied();
    let exits = model.choices.items()[choices.clone()].iter().filter(|exit| exit.probability > 0.0);
    let earlier =
        choices.flat_map(|choice| &model.links[choice]).filter(|link| (link.0 as usize) < component.start);
    floors
        .chain(exits.map(|exit| exit.values.over(exit.probability)))
        .chain(earlier.map(|link| model.values[link.0 as usize]))
        .fold(Values::default(), Values::max)
}

/// The exact values of one lane by policy iteration, unless `allowance` or the time runs out.
fn iterate_policy(
    model: &Model,
    component: &Range<usize>,
    lane: Lane,
    allowance: &mut usize,
    clock: &Clock,
) -> Option<Vec<f64>> {
    let row = |node: usize, choice: Option<usize>| {
        let Some(choice) = choice else {
            return Row { exit: 1.0, reward: model.floors[node][lane], links: Vec::new() };
        };
        let exit = model.choices.items()[choice];
        let mut row = Row { exit: exit.probability, reward: exit.values[lane], links: Vec::new() };
        for &(to, weight) in &model.links[choice] {
            match (to as usize).checked_sub(component.start) {
                Some(offset) => row.links.push((offset, weight)),
                None => {
                    row.exit += weight;
                    row.reward += weight * model.values[to as usize][lane];
                }
            }
        }
        row
    };
    let mut values: Vec<f64> = model.values[component.clone()].iter().map(|values| values[lane]).collect();
    let mut policy: Vec<Row> = component.clone().map(|node| row(node, None)).collect();
    for round in 0..IMPROVEMENTS {
        let mut improved = round == 0;
        for (node, current) in component.clone().zip(&mut policy) {
            let mut best = current.expectation(&values);
            for choice in model.choices.span(node).map(Some).chain([None]) {
                *allowance = allowance.checked_sub(1)?;
                let other = row(node, choice);
                let action = other.expectation(&values);
                if action > best * (1.0 + 4.0 * f64::EPSILON) {
                    (best, *current, improved) = (action, other, true);
                }
            }
        }
        if !improved {
            return Some(values);
        }
        values = evaluate(&policy, allowance, clock)?;
    }
    None
}
