//! A state as the trunk reads it: a row for each object, and for each pair that is related or near.

use rustc_hash::FxHashMap;
use subgoal_graph::{Atom, State, SubgoalId, Task};

use super::columns::{Column, Table};
use super::geometry::BOX;
use super::layout::{Block, Layout, PAIRED};

/// A predicate's channels.
const HOLDS: usize = 0;
const GOAL_UNMET: usize = 1;
const GOAL_MET: usize = 2;

/// A skill's channels: it is in the relaxed plan, and no control values are found for it.
const PLANNED: usize = 0;
const BLOCKED: usize = 1;

/// With more subgoals that have controls than this, only those in the relaxed plan are tested for being blocked.
const MOST_TESTED: usize = 32;

/// One state, or several side by side. Matrices are row-major.
#[derive(Clone, Debug, Default)]
pub(crate) struct States {
    /// `[objects, object_width]`. A scene with no object gets one, to carry its facts.
    pub objects: Vec<f32>,
    /// `[pairs, pair_width]`, and each pair's sender and receiver.
    pub pairs: Vec<f32>,
    pub ends: Vec<[u32; 2]>,
    /// The state that each object belongs to.
    pub owners: Vec<u32>,
    pub count: usize,
}

impl States {
    pub fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut all, parts) = (Self::default(), Vec::from_iter(parts));
        all.objects.reserve(parts.iter().map(|part| part.objects.len()).sum());
        all.pairs.reserve(parts.iter().map(|part| part.pairs.len()).sum());
        for part in parts {
            let (objects, states) = (all.owners.len() as u32, all.count as u32);
            all.objects.extend(&part.objects);
            all.pairs.extend(&part.pairs);
            all.ends.extend(part.ends.iter().map(|ends| ends.map(|end| end + objects)));
            all.owners.extend(part.owners.iter().map(|state| state + states));
            all.count += part.count;
        }
        all
    }
}

/// One state's rows, with what its candidates are read from.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub rows: States,
    /// Whether a number is far from all that training saw.
    pub is_far: bool,
    /// The subgoals of the relaxed plan, in order.
    pub plan: Vec<SubgoalId>,
    pub(super) table: Table,
    /// Where each pair's row starts.
    pub(super) starts: FxHashMap<[u32; 2], usize>,
}

impl Layout {
    /// What all states of `task` have in common, or where numbers change, its start.
    pub fn encode_task(&self, task: &Task) -> Frame {
        let relations = self.geometry.as_ref().map_or(&[][..], |geometry| &geometry.relations);
        self.encode_numbers(task, Table::new(task, &self.columns, relations))
    }

    /// `common` is the frame of the task.
    pub fn encode_state(&self, task: &Task, common: &Frame, state: &State) -> Frame {
        let mut frame = if self.geometry.is_some() && task.has_numbers() {
            self.encode_numbers(task, common.table.at(task, state))
        } else {
            common.clone()
        };
        for (atom, chance) in task.believed_atoms(state) {
            self.mark(&mut frame, self.predicates[atom.symbol], atom, HOLDS, chance as f32);
        }
        for (atom, wanted, met) in task.goal_literals(state) {
            let (channel, sign) = (if met { GOAL_MET } else { GOAL_UNMET }, if wanted { 1.0 } else { -1.0 });
            self.mark(&mut frame, self.predicates[atom.symbol], atom, channel, sign);
        }
        let plan = task.relaxed_plan(state).unwrap_or_default().subgoals;
        for atom in plan.iter().map(|&subgoal| task.subgoal_atom(subgoal)) {
            self.mark(&mut frame, self.skills[atom.symbol], atom, PLANNED, 1.0);
        }
        if self.controls > 0 {
            let mut tested = task.enabled(state);
            tested.retain(|&subgoal| !task.skills().controls(task.subgoal_atom(subgoal).symbol).is_empty());
            let tested = if tested.len() > MOST_TESTED { &plan } else { &tested };
            for &subgoal in tested.iter().filter(|&&subgoal| task.is_blocked(state, subgoal)) {
                let atom = task.subgoal_atom(subgoal);
                self.mark(&mut frame, self.skills[atom.symbol], atom, BLOCKED, 1.0);
            }
        }
        Frame { plan, ..frame }
    }

    /// The types, the numbers, the fixed facts and the neighbours.
    fn encode_numbers(&self, task: &Task, table: Table) -> Frame {
        let count = table.objects() as usize;
        let mut rows = States {
            objects: vec![0.0; count * self.object_width],
            owners: vec![0; count],
            count: 1,
            ..States::default()
        };
        let mut is_far = false;
        for (row, object) in rows.objects.chunks_exact_mut(self.object_width).zip(0..) {
            if (object as usize) < task.object_count() {
                task.types(object as usize).iter().for_each(|&kind| row[self.types + kind as usize] = 1.0);
            }
            for (place, (column, &number)) in self.columns.iter().zip(table.row(object)).enumerate() {
                if !number.is_nan() {
                    row[2 * place] = self.absolute(column, number);
                    row[2 * place + 1] = 1.0;
                    is_far |= column.is_far(number);
                }
            }
            self.ruler.measure_own(table.row(object), &mut row[self.object_width - self.ruler.own_width()..]);
        }
        let mut frame = Frame { rows, is_far, plan: Vec::new(), table, starts: FxHashMap::default() };
        task.fixed_atoms()
            .for_each(|atom| self.mark(&mut frame, self.predicates[atom.symbol], atom, HOLDS, 1.0));
        for ends in self.ruler.neighbours(&frame.table) {
            self.pair_start(&mut frame, ends);
        }
        frame
    }

    /// A number as an object's row has it.
    pub(super) fn absolute(&self, column: &Column, number: f64) -> f32 {
        let is_place = self.geometry.as_ref().is_some_and(|it| it.has_boxes) && column.attribute == BOX;
        if is_place || number.is_nan() { 0.0 } else { column.standardised(number) }
    }

    /// Sets a channel for each of the atom's arguments and each pair of them. One with none marks every object.
    fn mark(&self, frame: &mut Frame, block: Block, atom: Atom, channel: usize, value: f32) {
        let objects = &mut frame.rows.objects;
        if atom.arguments.is_empty() {
            objects.chunks_exact_mut(self.object_width).for_each(|row| row[block.object + channel] = value);
        }
        for (position, &object) in atom.arguments.iter().enumerate() {
            objects
                [object as usize * self.object_width + block.object + position * block.channels + channel] =
                value;
        }
        let paired = &atom.arguments[..atom.arguments.len().min(PAIRED)];
        let positions = (0..paired.len())
            .flat_map(|from| (0..paired.len()).filter(move |&to| to != from).map(move |to| [from, to]));
        for (place, ends) in positions.map(|pair| pair.map(|position| paired[position])).enumerate() {
            let start = self.pair_start(frame, ends);
            frame.rows.pairs[start + block.pair + place * block.channels + channel] = value;
        }
    }

    /// Where the row of a pair starts. It is added if it is new.
    fn pair_start(&self, frame: &mut Frame, ends: [u32; 2]) -> usize {
        let Frame { rows, table, starts, .. } = frame;
        *starts.entry(ends).or_insert_with(|| {
            let start = rows.pairs.len();
            rows.pairs.resize(start + self.pair_width, 0.0);
            self.compare(&rows.objects, table, ends, &mut rows.pairs[start..]);
            rows.ends.push(ends);
            start
        })
    }

    /// Writes how the two objects' attributes differ where both have them, their measures, and their relations.
    pub(super) fn compare(&self, objects: &[f32], table: &Table, ends: [u32; 2], row: &mut [f32]) {
        let [from, to] = ends.map(|end| &objects[end as usize * self.object_width..]);
        for place in (0..self.columns.len()).map(|column| 2 * column) {
            row[place] = (from[place] - to[place]) * from[place + 1] * to[place + 1];
            row[place + 1] = row[place].abs();
        }
        let Some(geometry) = &self.geometry else { return };
        let (measures, relations) = row[self.pair_measures..].split_at_mut(self.ruler.pair_width());
        self.ruler.measure_pair([table.row(ends[1]), table.row(ends[0])], measures);
        for (place, column) in geometry.relations.iter().enumerate() {
            if let Some(number) = table.relation(place, ends) {
                relations[2 * place] = column.standardised(number);
                relations[2 * place + 1] = 1.0;
            }
        }
    }
}
