//! The part of a large scene that the goal can need.
//!
//! Only objects in focus are arguments of subgoals. Quantifiers and rules still range over all, so a focused task is the
//! whole one less some subgoals. A plan in it is a true plan, and the lack of one proves nothing.

mod achievers;
mod regress;
mod support;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::{Frame, Start};
use crate::{Error, Loading};

/// Of each type, the objects that other ways to the goal use are taken in, up to this many beyond the cheapest way's.
const ALTERNATIVES: usize = 32;

/// The names of the objects in focus. The domain's constants always are.
pub(crate) type Focus = Arc<BTreeSet<String>>;

/// How much of a scene to ground.
#[derive(Clone, Debug, Default)]
pub(crate) enum Scope {
    #[default]
    Whole,
    /// The whole of a scene of moderate size. A larger one is refused.
    Moderate,
    /// The whole of a small scene, and of a large one what the goal can need.
    Needed,
    /// What the goal can need, and an earlier focus.
    Around(Focus),
    /// The same, and more objects until there are twice as many as in that focus.
    Wider(Focus),
}

/// The focus for `scope` in the unfocused `frame`. There is none if it would hold most of the scene.
pub(crate) fn choose_focus(
    frame: &Frame,
    start: &Start,
    scope: &Scope,
    loading: &Loading,
) -> Result<Option<Focus>, Error> {
    let (earlier, fewest) = match scope {
        Scope::Whole | Scope::Moderate => return Ok(None),
        Scope::Needed => (None, 0),
        Scope::Around(focus) => (Some(focus), 0),
        Scope::Wider(focus) => (Some(focus), 2 * focus.len() + 1),
    };
    let needs = match regress::needs(frame, start, loading) {
        Err(Error::TooLarge { .. }) if earlier.is_none() => return Ok(None),
        Err(Error::TooLarge { .. }) => regress::Needs::default(),
        needs => needs?,
    };
    let mut chosen: BTreeSet<u32> = needs.cheapest.iter().copied().collect();
    let mut taken: BTreeMap<&[u32], usize> = BTreeMap::new();
    for &object in &needs.others {
        let of_type = taken.entry(&frame.types[object as usize]).or_default();
        if *of_type < ALTERNATIVES && chosen.insert(object) {
            *of_type += 1;
        }
    }
    chosen.extend(earlier.iter().flat_map(|focus| focus.iter()).filter_map(|name| frame.objects.get(name)));
    if chosen.len() < fewest {
        let mut rest =
            by_turns(frame, &needs.others, nearest_first(frame, start, &chosen), &chosen).into_iter();
        while chosen.len() < fewest
            && let Some(object) = rest.next()
        {
            chosen.insert(object);
        }
    }
    let names = || Arc::new(chosen.iter().map(|&object| frame.objects.name(object).to_owned()).collect());
    Ok((2 * chosen.len() <= frame.objects.len()).then(names))
}

/// All objects, by their distance from `chosen` along the scene's facts.
fn nearest_first(frame: &Frame, start: &Start, chosen: &BTreeSet<u32>) -> Vec<u32> {
    let mut neighbours = vec![Vec::new(); frame.objects.len()];
    for fact in frame.fixed.list.iter().chain(&start.facts) {
        fact[1..].iter().for_each(|&object| neighbours[object as usize].extend(&fact[1..]));
    }
    let mut order: Vec<u32> = chosen.iter().copied().collect();
    let mut is_listed: Vec<bool> = (0..frame.objects.len() as u32).map(|it| chosen.contains(&it)).collect();
    let mut next = 0;
    while let Some(&object) = order.get(next) {
        next += 1;
        let near: &mut Vec<u32> = &mut neighbours[object as usize];
        near.sort_unstable();
        order.extend(near.iter().filter(|&&it| !std::mem::replace(&mut is_listed[it as usize], true)));
    }
    order.extend((0..frame.objects.len() as u32).filter(|&object| !is_listed[object as usize]));
    order
}

/// The objects that are not `chosen`, with the types taking turns, so that a rare tool does not wait for all the
/// clutter. Within a type, those of `first` go before the others in `rest`.
fn by_turns(frame: &Frame, first: &[u32], rest: Vec<u32>, chosen: &BTreeSet<u32>) -> Vec<u32> {
    let mut listed = chosen.clone();
    let mut queues: BTreeMap<&[u32], VecDeque<u32>> = BTreeMap::new();
    for object in first.iter().copied().chain(rest).filter(|&object| listed.insert(object)) {
        queues.entry(&frame.types[object as usize]).or_default().push_back(object);
    }
    let mut order = Vec::new();
    while !queues.is_empty() {
        order.extend(queues.values_mut().filter_map(VecDeque::pop_front));
        queues.retain(|_, queue| !queue.is_empty());
    }
    order
}
