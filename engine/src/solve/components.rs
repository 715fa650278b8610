//! Finds the end components (sets of nodes in which a policy can stay for ever) and an order to solve in.

use std::ops::Range;

use super::lists::Lists;
use super::model::Model;
use crate::graph::NONE;
use crate::pace::Clock;

/// The nodes grouped into classes: one for each maximal end component, and one for each other node.
pub(super) struct Order {
    pub class: Vec<u32>,
    pub classes: usize,
    /// Runs of classes that are strongly connected. A run depends only on itself and earlier runs.
    pub components: Vec<Range<usize>>,
}

/// Returns nothing if interrupted, since merging what is not yet an end component would be unsound.
pub(super) fn collapse(model: &Model, clock: &Clock) -> Option<Order> {
    let count = model.values.len();
    let all = strong_components(model, |_| true);
    let end_component = end_components(model, all.component.clone(), clock)?;

    let mut by_component = all.finished;
    by_component.sort_by_key(|&node| all.component[node as usize]);
    let mut order = Order { class: vec![NONE; count], classes: 0, components: Vec::new() };
    let mut class_of_end_component = vec![NONE; count];
    for nodes in by_component.chunk_by(|&a, &b| all.component[a as usize] == all.component[b as usize]) {
        let start = order.classes;
        for &node in nodes {
            let class = &mut class_of_end_component[end_component[node as usize] as usize];
            if *class == NONE {
                *class = order.classes as u32;
                order.classes += 1;
            }
            order.class[node as usize] = *class;
        }
        order.components.push(start..order.classes);
    }
    Some(order)
}

/// Refines `component` by dropping the choices that can leave their component, until none can.
fn end_components(model: &Model, mut component: Vec<u32>, clock: &Clock) -> Option<Vec<u32>> {
    let owners = model.owners();
    let mut stays: Vec<bool> = model.choices.items().iter().map(|exit| exit.probability == 0.0).collect();
    let incoming = Lists::grouped(
        component.len(),
        (0..stays.len())
            .filter(|&choice| stays[choice])
            .flat_map(|choice| model.links[choice].iter().map(move |link| (link.0, choice as u32))),
    );
    let mut staying: Vec<usize> = (0..component.len())
        .map(|node| model.choices.span(node).filter(|&choice| stays[choice]).count())
        .collect();
    let mut dropped: Vec<u32> = (0..component.len())
        .filter(|&node| staying[node] == 0)
        .flat_map(|node| &incoming[node])
        .copied()
        .collect();
    for pass in 0.. {
        dropped.extend((0..stays.len() as u32).filter(|&choice| {
            let own = component[owners[choice as usize] as usize];
            stays[choice as usize]
                && model.links[choice as usize].iter().any(|link| component[link.0 as usize] != own)
        }));
        if pass > 0 && dropped.is_empty() {
            break;
        }
        // A node with no choice left is in no end component, so neither is a choice that can lead to it.
        while let Some(choice) = dropped.pop() {
            let owner = owners[choice as usize] as usize;
            if std::mem::take(&mut stays[choice as usize]) {
                staying[owner] -= 1;
                if staying[owner] == 0 {
                    dropped.extend(&incoming[owner]);
                }
            }
        }
        if clock.interruption().is_some() {
            return None;
        }
        component = strong_components(model, |choice| stays[choice]).component;
    }
    Some(component)
}

struct Strong {
    /// For each node, its component. Links lead only to the same number or a lower one.
    component: Vec<u32>,
    /// The nodes in the order that the walk left them.
    finished: Vec<u32>,
}

/// Tarjan's algorithm with an explicit stack; petgraph's recurses, and the graph can be very deep.
fn strong_components(model: &Model, usable: impl Fn(usize) -> bool + Copy) -> Strong {
    let count = model.values.len();
    let targets = |node: usize| {
        let choices = model.choices.span(node).filter(move |&choice| usable(choice));
        choices.flat_map(|choice| &model.links[choice]).map(|link| link.0 as usize)
    };
    let mut strong = Strong { component: vec![NONE; count], finished: Vec::with_capacity(count) };
    let (mut low, mut unassigned, mut walk) = (vec![NONE; count], Vec::new(), Vec::new());
    let (mut entered, mut components) = (0, 0);
    for start in 0..count {
        let mut next = (low[start] == NONE).then_some(start);
        loop {
            if let Some(node) = next.take() {
                low[node] = entered;
                unassigned.push(node);
                walk.push((node, entered, targets(node)));
                entered += 1;
            }
            let Some((node, number, onward)) = walk.last_mut() else { break };
            let (node, number) = (*node, *number);
            match onward.next() {
                Some(target) if low[target] == NONE => next = Some(target),
                Some(target) if strong.component[target] == NONE => low[node] = low[node].min(low[target]),
                Some(_) => {}
                None => {
                    walk.pop();
                    strong.finished.push(node as u32);
                    if low[node] == number {
                        while strong.component[node] == NONE
                            && let Some(member) = unassigned.pop()
                        {
                            strong.component[member] = components;
                        }
                        components += 1;
                    } else if let Some(&(parent, ..)) = walk.last() {
                        low[parent] = low[parent].min(low[node]);
                    }
                }
            }
        }
    }
    strong
}
