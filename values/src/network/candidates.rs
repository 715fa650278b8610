//! Subgoals as the heads read them: each one's own row, and the geometry that it would bring about.

use subgoal_engine::Survival;
use subgoal_graph::{Atom, State, SubgoalId, Task};

use super::columns::Table;
use super::features::Frame;
use super::geometry::stretch;
use super::layout::{CANDIDATE_PAIRS, Layout, PER_CONTROL};

/// A control's room is read in proportion up to this share of its deviation.
const ROOM_UNIT: f64 = 0.04;

/// The candidates of one state, or of several side by side. Matrices are row-major.
#[derive(Clone, Debug, Default)]
pub(crate) struct Candidates {
    /// `[candidates, candidate_width]`, and `[candidates, arguments]` objects. A missing argument repeats the first.
    pub rows: Vec<f32>,
    pub arguments: Vec<u32>,
    /// The state that each belongs to.
    pub owners: Vec<u32>,
    /// `[contacts, contact_width]`. A contact is of the object that a candidate moves, at its new place, with a neighbour there.
    pub contacts: Vec<f32>,
    /// Those two objects, and the candidate.
    pub contact_ends: Vec<[u32; 2]>,
    pub contact_owners: Vec<u32>,
    /// What the model's hazards make of each, if it has any.
    pub survivals: Vec<Survival>,
    /// The objects and the states that these numbers count through.
    pub objects: usize,
    pub states: usize,
}

impl Candidates {
    pub fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            let [objects, states, candidates] =
                [all.objects, all.states, all.owners.len()].map(|it| it as u32);
            all.rows.extend(&part.rows);
            all.arguments.extend(part.arguments.iter().map(|object| object + objects));
            all.owners.extend(part.owners.iter().map(|state| state + states));
            all.survivals.extend(&part.survivals);
            all.contacts.extend(&part.contacts);
            all.contact_ends.extend(part.contact_ends.iter().map(|ends| ends.map(|end| end + objects)));
            all.contact_owners.extend(part.contact_owners.iter().map(|candidate| candidate + candidates));
            all.objects += part.objects;
            all.states += part.states;
        }
        all
    }
}

impl Layout {
    /// `frame` is that of `state`.
    pub fn encode_candidates(
        &self,
        task: &Task,
        frame: &Frame,
        state: &State,
        subgoals: &[SubgoalId],
    ) -> Candidates {
        let mut rows = vec![0.0; subgoals.len() * self.candidate_width];
        let mut all = Candidates {
            owners: vec![0; subgoals.len()],
            objects: frame.rows.owners.len(),
            states: 1,
            ..Candidates::default()
        };
        for (&subgoal, row) in subgoals.iter().zip(rows.chunks_exact_mut(self.candidate_width)) {
            let atom = task.subgoal_atom(subgoal);
            let (own, pairs) = row[..self.candidate_controls].split_at_mut(self.skills.len() + 2);
            own[atom.symbol] = 1.0;
            own[self.skills.len()] =
                f32::from(frame.plan.binary_search(&task.without_control(subgoal)).is_ok());
            own[self.skills.len() + 1] = (1.0 - task.safety(state, subgoal) as f32).sqrt();
            for (row, pair) in pairs.chunks_exact_mut(self.pair_width).zip(CANDIDATE_PAIRS) {
                if let [Some(&from), Some(&to)] = pair.map(|position| atom.arguments.get(position)) {
                    match frame.starts.get(&[from, to]) {
                        Some(&start) => row.copy_from_slice(&frame.rows.pairs[start..][..self.pair_width]),
                        None => self.compare(&frame.rows.objects, &frame.table, [from, to], row),
                    }
                }
            }
            all.arguments.extend(self.padded(atom));
        }
        if self.controls > 0 {
            self.encode_controls(task, state, subgoals, &mut rows);
        }
        if self.geometry.is_some() && task.has_numbers() {
            for ((&subgoal, row), number) in
                subgoals.iter().zip(rows.chunks_exact_mut(self.candidate_width)).zip(0..)
            {
                let changes = task.changed_numbers(state, subgoal);
                self.encode_move(frame, task.subgoal_atom(subgoal), &changes, row, &mut all);
                all.contact_owners.resize(all.contact_ends.len(), number);
            }
        }
        let survivals = self.hazards.as_ref().map(|it| it.survivals(task, state, &frame.table, subgoals));
        Candidates { rows, survivals: survivals.unwrap_or_default(), ..all }
    }

    #[inline]
    fn padded<'a>(&self, atom: Atom<'a>) -> impl Iterator<Item = u32> + use<'a> {
        let first = atom.arguments.first().copied().unwrap_or(0);
        (0..self.arguments).map(move |position| atom.arguments.get(position).copied().unwrap_or(first))
    }

    /// The rows of a state's cheap terms that a subgoal sums.
    #[inline]
    pub fn terms<'a>(&self, atom: Atom<'a>) -> impl Iterator<Item = usize> + use<'a> {
        let (slots, first) = (self.slots(), atom.symbol * self.arguments);
        self.padded(atom).zip(first..).map(move |(object, slot)| object as usize * slots + slot)
    }

    /// The logarithm of a gap that is usual for each control of `skill`. The learned sampler's gaps are measured from it.
    pub fn usual_log_gaps(&self, skill: usize) -> impl Iterator<Item = f64> {
        let controls =
            self.geometry.iter().filter_map(move |geometry| geometry.controls.get(skill)).flatten();
        controls.map(|control| (2.0 * ROOM_UNIT * control.deviation).ln())
    }

    fn encode_controls(&self, task: &Task, state: &State, subgoals: &[SubgoalId], rows: &mut [f32]) {
        let Some(geometry) = &self.geometry else { return };
        let rows = rows.chunks_exact_mut(self.candidate_width);
        for ((&subgoal, row), slack) in subgoals.iter().zip(rows).zip(task.slack(state, subgoals)) {
            let columns = &geometry.controls[task.subgoal_atom(subgoal).symbol];
            for (control, (column, &value)) in columns.iter().zip(task.control(subgoal)).enumerate() {
                let out = &mut row[self.candidate_controls + PER_CONTROL * control..][..PER_CONTROL];
                out[0] = column.standardised(value);
                if let Some(slack) = slack.get(control) {
                    out[1] = 2.0 * slack.share as f32 - 1.0;
                    out[2..].copy_from_slice(&slack.room.map(|it| stretch(it, ROOM_UNIT * column.deviation)));
                }
            }
        }
    }

    /// Writes the new numbers of the object that a subgoal moves, and adds its contacts.
    fn encode_move(
        &self,
        frame: &Frame,
        call: Atom,
        changes: &[(Atom, f64)],
        row: &mut [f32],
        all: &mut Candidates,
    ) {
        let table = &frame.table;
        let moved = Table::moved(call, changes);
        let object = moved.or(call.arguments.first().copied()).unwrap_or(0);
        let numbers = table.row_after(object, changes);

        let out = &mut row[self.candidate_controls + PER_CONTROL * self.controls..];
        let (standardised, measures) = out.split_at_mut(self.columns.len());
        for (out, (column, &number)) in standardised.iter_mut().zip(self.columns.iter().zip(&numbers)) {
            *out = self.absolute(column, number);
        }
        self.ruler.measure_own(&numbers, measures);

        if moved.is_none() || self.controls == 0 || self.ruler.pair_width() == 0 {
            return;
        }
        let others = (0..table.objects()).filter(|other| *other != object && !call.arguments.contains(other));
        let near = self.ruler.nearest(table, &numbers, others);
        for other in call.arguments.iter().copied().filter(|&other| other != object).chain(near) {
            let start = all.contacts.len();
            all.contacts.resize(start + self.ruler.pair_width(), 0.0);
            self.ruler.measure_pair([&numbers, table.row(other)], &mut all.contacts[start..]);
            all.contacts.extend(&*measures);
            all.contacts.extend((0..self.skills.len()).map(|skill| f32::from(skill == call.symbol)));
            all.contact_ends.push([object, other]);
        }
    }
}
