//! A state as the network reads it: a row for each object, each related pair and each candidate subgoal.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use subgoal_graph::{Atom, Signature, State, SubgoalId, Task};

/// Only this many of a fact's or a subgoal's arguments are related to each other, pair by pair.
const PAIRED: usize = 4;

/// The pairs of a candidate's arguments whose relations it sees directly.
const CANDIDATE_PAIRS: [[usize; 2]; 3] = [[0, 1], [0, 2], [1, 2]];

/// Standardised attributes are cut off here, so that a wild one cannot swamp the rest.
const WILDEST: f64 = 8.0;

/// One number of an attribute, with the scale that it had in training.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Column {
    pub attribute: String,
    pub index: usize,
    pub mean: f64,
    pub deviation: f64,
}

/// Where a predicate's or skill's columns start, in the rows of objects and of pairs. Each argument's
/// position, and each ordered pair of positions, has one column for each channel.
#[derive(Clone, Copy, Debug)]
struct Block {
    object: usize,
    pair: usize,
    channels: usize,
}

const HOLDS: usize = 0;
const WISH_UNMET: usize = 1;
const WISH_MET: usize = 2;
const PLANNED: usize = 0;

/// The meaning of every column. It follows from the domain and the attributes alone.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    columns: Vec<Column>,
    predicates: Vec<Block>,
    skills: Vec<Block>,
    /// Where the types start in an object's row.
    types: usize,
    pub object_width: usize,
    pub pair_width: usize,
    pub candidate_width: usize,
    /// The most parameters of any skill.
    pub arguments: usize,
}

/// One state, or several side by side. Matrices are row-major.
#[derive(Clone, Debug, Default)]
pub(crate) struct Features {
    /// `[objects, object_width]`. A scene with no object gets one, to carry its facts.
    pub objects: Vec<f32>,
    /// `[pairs, pair_width]`, and each pair's sender and receiver.
    pub pairs: Vec<f32>,
    pub ends: Vec<[u32; 2]>,
    /// `[candidates, candidate_width]`, and `[candidates, arguments]` objects. A missing argument repeats
    /// the first.
    pub candidates: Vec<f32>,
    pub arguments: Vec<u32>,
    /// The state that each object and each candidate belongs to.
    pub object_states: Vec<u32>,
    pub candidate_states: Vec<u32>,
    pub states: usize,
}

impl Features {
    pub fn joined<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            let (objects, states) = (all.object_states.len() as u32, all.states as u32);
            all.objects.extend(&part.objects);
            all.pairs.extend(&part.pairs);
            all.candidates.extend(&part.candidates);
            all.ends.extend(part.ends.iter().map(|ends| ends.map(|end| end + objects)));
            all.arguments.extend(part.arguments.iter().map(|object| object + objects));
            all.object_states.extend(part.object_states.iter().map(|state| state + states));
            all.candidate_states.extend(part.candidate_states.iter().map(|state| state + states));
            all.states += part.states;
        }
        all
    }
}

impl Layout {
    pub fn new(signature: &Signature, columns: Vec<Column>) -> Self {
        // An object's row opens with its attributes and whether it has each; a pair's, with their differences
        // and the sizes of those.
        let (mut object, mut pair) = (2 * columns.len(), 2 * columns.len());
        let mut blocks = |symbols: &[(String, usize)], channels| -> Vec<Block> {
            let block = |(_, arity): &(String, usize)| {
                let (block, paired) = (Block { object, pair, channels }, PAIRED.min(*arity));
                object += channels * arity.max(&1);
                pair += channels * paired * paired.saturating_sub(1);
                block
            };
            symbols.iter().map(block).collect()
        };
        let (predicates, skills) = (blocks(&signature.predicates, 3), blocks(&signature.skills, 1));
        let arguments = signature.skills.iter().map(|skill| skill.1).max().unwrap_or(0).max(1);
        let pair_width = pair.max(1);
        let seen_pairs = CANDIDATE_PAIRS.iter().filter(|pair| pair[1] < arguments).count();
        Self {
            types: object,
            object_width: object + signature.types.len(),
            pair_width,
            candidate_width: skills.len() + 2 + seen_pairs * pair_width,
            arguments,
            columns,
            predicates,
            skills,
        }
    }

    /// What all states of `task` have in common.
    pub fn encode_frame(&self, task: &Task) -> Frame {
        let count = task.object_count().max(1);
        let mut frame = Frame { objects: vec![0.0; count * self.object_width], ..Frame::default() };
        for (object, row) in
            frame.objects.chunks_exact_mut(self.object_width).enumerate().take(task.object_count())
        {
            task.types(object).iter().for_each(|&kind| row[self.types + kind as usize] = 1.0);
            for (place, column) in self.columns.iter().enumerate() {
                if let Some(number) =
                    task.attributes(object).get(&column.attribute).and_then(|all| all.get(column.index))
                {
                    row[2 * place] =
                        ((number - column.mean) / column.deviation).clamp(-WILDEST, WILDEST) as f32;
                    row[2 * place + 1] = 1.0;
                }
            }
        }
        task.fixed_atoms()
            .for_each(|atom| self.mark(&mut frame, self.predicates[atom.symbol], atom, HOLDS, 1.0));
        frame
    }

    pub fn encode(&self, task: &Task, frame: &Frame, state: &State, subgoals: &[SubgoalId]) -> Features {
        let mut frame = frame.clone();
        task.atoms(state)
            .for_each(|atom| self.mark(&mut frame, self.predicates[atom.symbol], atom, HOLDS, 1.0));
        for (atom, wanted, met) in task.wishes(state) {
            let channel = if met { WISH_MET } else { WISH_UNMET };
            self.mark(
                &mut frame,
                self.predicates[atom.symbol],
                atom,
                channel,
                if wanted { 1.0 } else { -1.0 },
            );
        }
        let plan = task.relaxed_plan(state).unwrap_or_default().subgoals;
        for atom in plan.iter().map(|&subgoal| task.subgoal_atom(subgoal)) {
            self.mark(&mut frame, self.skills[atom.symbol], atom, PLANNED, 1.0);
        }

        let mut candidates = vec![0.0; subgoals.len() * self.candidate_width];
        let mut arguments = Vec::with_capacity(subgoals.len() * self.arguments);
        for (&subgoal, row) in subgoals.iter().zip(candidates.chunks_exact_mut(self.candidate_width)) {
            let atom = task.subgoal_atom(subgoal);
            let (own, pairs) = row.split_at_mut(self.skills.len() + 2);
            own[atom.symbol] = 1.0;
            own[self.skills.len()] = f32::from(plan.binary_search(&task.without_control(subgoal)).is_ok());
            own[self.skills.len() + 1] = (1.0 - task.safety(state, subgoal) as f32).sqrt();
            for (row, pair) in pairs.chunks_exact_mut(self.pair_width).zip(CANDIDATE_PAIRS) {
                if let [Some(&from), Some(&to)] = pair.map(|position| atom.arguments.get(position)) {
                    match frame.rows.get(&[from, to]) {
                        Some(&start) => row.copy_from_slice(&frame.pairs[start..][..self.pair_width]),
                        None => self.compare(&frame.objects, [from, to], row),
                    }
                }
            }
            let first = atom.arguments.first().copied().unwrap_or(0);
            arguments.extend(
                (0..self.arguments).map(|position| atom.arguments.get(position).copied().unwrap_or(first)),
            );
        }
        Features {
            object_states: vec![0; frame.objects.len() / self.object_width],
            candidate_states: vec![0; subgoals.len()],
            states: 1,
            objects: frame.objects,
            pairs: frame.pairs,
            ends: frame.ends,
            candidates,
            arguments,
        }
    }

    /// Sets a channel for each of the atom's arguments and each pair of them. One with none marks every object.
    fn mark(&self, frame: &mut Frame, block: Block, atom: Atom, channel: usize, value: f32) {
        if atom.arguments.is_empty() {
            frame
                .objects
                .chunks_exact_mut(self.object_width)
                .for_each(|row| row[block.object + channel] = value);
        }
        for (position, &object) in atom.arguments.iter().enumerate() {
            frame.objects
                [object as usize * self.object_width + block.object + position * block.channels + channel] =
                value;
        }
        let paired = &atom.arguments[..atom.arguments.len().min(PAIRED)];
        let positions = (0..paired.len())
            .flat_map(|from| (0..paired.len()).filter(move |&to| to != from).map(move |to| [from, to]));
        for (place, ends) in positions.map(|pair| pair.map(|position| paired[position])).enumerate() {
            let start = *frame.rows.entry(ends).or_insert_with(|| {
                let start = frame.pairs.len();
                frame.pairs.resize(start + self.pair_width, 0.0);
                self.compare(&frame.objects, ends, &mut frame.pairs[start..]);
                frame.ends.push(ends);
                start
            });
            frame.pairs[start + block.pair + place * block.channels + channel] = value;
        }
    }

    /// Writes how the two objects' attributes differ, where both have them.
    fn compare(&self, objects: &[f32], ends: [u32; 2], row: &mut [f32]) {
        let [from, to] = ends.map(|end| &objects[end as usize * self.object_width..]);
        for place in (0..self.columns.len()).map(|column| 2 * column) {
            row[place] = (from[place] - to[place]) * from[place + 1] * to[place + 1];
            row[place + 1] = row[place].abs();
        }
    }
}

/// The rows of objects and pairs, while they are being filled.
#[derive(Clone, Debug, Default)]
pub(crate) struct Frame {
    objects: Vec<f32>,
    pairs: Vec<f32>,
    ends: Vec<[u32; 2]>,
    /// Where each pair's row starts.
    rows: FxHashMap<[u32; 2], usize>,
}
