//! Arranges changes into one effect.
//!
//! Changes that come together are one event. The event that is seen most gets a decision tree, whose leaves are its
//! `when`s and probabilities. The changes that depend on how it came out are arranged again within each branch, and the
//! others beside it.

use super::changes::Change;
use super::evidence::{Noise, rounded};
use super::features::Column;
use super::tree::{Leaf, grow};
use super::tries::{Rows, count, less};
use crate::pddl::{Effect, Formula};

pub(super) fn arrange(changes: &[Change], rows: &Rows, columns: &[Column], noise: Noise) -> Effect {
    let (mut effects, mut events) = (Vec::new(), Vec::<Change>::new());
    for change in changes {
        let change = Change { yes: &change.yes & rows, no: &change.no & rows, ..change.clone() };
        let [yes, no] = [&change.yes, &change.no].map(count);
        // Noise falls anywhere, so even a few exceptions are real if some condition holds of them all.
        let is_uniform = || grow(columns, &change.yes, &change.no, noise).len() == 1;
        if yes <= no && noise.explains(yes, count(rows)) && is_uniform() {
            continue;
        } else if change.chance_of_each.is_some() || noise.explains(no, yes + no) && is_uniform() {
            effects.push(change.effect);
        } else if let Some(event) = events.iter_mut().find(|it| come_together(it, &change, noise)) {
            let (yes, no) = (&event.yes | &change.yes, &event.no | &change.no);
            let effect = Effect::All(vec![event.effect.clone(), change.effect]);
            *event = Change { effect, yes: less(&yes, &no), no: less(&no, &yes), chance_of_each: None };
        } else {
            events.push(change);
        }
    }
    events.reverse();
    events.sort_by_key(|it| (count(&it.yes) + count(&it.no), count(&it.yes)));
    while let Some(event) = events.pop() {
        let leaves = grow(columns, &event.yes, &event.no, noise);
        let within: Vec<_> = events.extract_if(.., |other| depends(other, &leaves, noise)).collect();
        let then = Effect::All(vec![event.effect, arrange(&within, &event.yes, columns, noise)]);
        let otherwise = arrange(&within, &event.no, columns, noise);
        for leaf in leaves {
            let [yes, no] = leaf.counts();
            let effect = either(noise.rate(yes, no), then.clone(), otherwise.clone());
            effects.extend(
                (!effect.is_empty()).then(|| Effect::when(leaf.tests.clone(), given(effect, &leaf.tests))),
            );
        }
    }
    Effect::All(effects)
}

/// `effect` where `known` holds, without the tests that those settle.
fn given(mut effect: Effect, known: &[Formula]) -> Effect {
    let is_known = |test: &Formula| known.iter().any(|it| format!("{it:?}") == format!("{test:?}"));
    let mut is_quantified = false;
    effect.visit(&mut |part| is_quantified |= matches!(part, Effect::Forall(..)));
    effect.edit(&mut |part| {
        let Effect::When { condition, effect, .. } = part else { return None };
        // Within a `forall`, the variable of a quantified test is another.
        let is_settled =
            |test: &Formula| is_known(test) && !(is_quantified && matches!(test, Formula::Quantified { .. }));
        let tests = condition.conjuncts();
        let open = tests.iter().filter(|it| !is_settled(it)).map(|&it| it.clone()).collect();
        Some(if tests.iter().any(|it| is_settled(&it.negated())) {
            Effect::NOTHING
        } else {
            Effect::when(open, given((**effect).clone(), known))
        })
    });
    effect
}

fn come_together(one: &Change, other: &Change, noise: Noise) -> bool {
    let [both, neither] = [one.yes.intersection_count(&other.yes), one.no.intersection_count(&other.no)];
    let apart = one.yes.intersection_count(&other.no) + one.no.intersection_count(&other.yes);
    both.min(neither) > 2 * apart && noise.explains(apart, both + neither + apart)
}

/// Whether `change` is better foretold by how an event came out in its `leaves`.
fn depends(change: &Change, leaves: &[Leaf], noise: Noise) -> bool {
    let counts = |rows: &Rows| [&change.yes, &change.no].map(|it| it.intersection_count(rows));
    let seen: usize = leaves.iter().map(|it| counts(&it.yes)[0] + counts(&it.no)[0]).sum();
    let by_chance = leaves.iter().filter(|it| noise.rate(count(&it.yes), count(&it.no)).fract() > 0.0);
    2 * seen >= count(&change.yes)
        && by_chance.map(|it| noise.gain(counts(&it.yes), counts(&it.no))).sum::<f64>() > 1e-9
}

/// `then` with this probability, and else `otherwise`. If that is a matter of chance alone, the two make one list.
pub(super) fn either(chance: f64, then: Effect, otherwise: Effect) -> Effect {
    if chance.fract() == 0.0 {
        return if chance == 1.0 { then } else { otherwise };
    }
    let (mut branches, mut left) = (vec![(chance, then)], 1.0 - chance);
    let mut rest = match &otherwise {
        Effect::All(parts) => match &parts[..] {
            [Effect::Chance(rest)] => rest.clone(),
            _ => vec![(1.0, otherwise)],
        },
        _ => vec![(1.0, otherwise)],
    };
    let last = rest.pop();
    for (share, effect) in rest {
        branches.push((rounded(share * (1.0 - chance)).min(0.99 * left), effect));
        left -= branches[branches.len() - 1].0;
    }
    branches.extend(last.map(|it| (left, it.1)));
    Effect::Chance(branches)
}
