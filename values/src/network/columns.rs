//! The numbers of a scene as a table: a row for each object, and a column for each number that training saw.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use subgoal_graph::{Atom, State, Task};

/// Standardised numbers are cut off here, so that a wild one cannot swamp the rest.
pub(crate) const WILDEST: f64 = 8.0;

/// One number of an attribute, with the scale that it had in training. A function of no object is an attribute of
/// every object, named as `(battery)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Column {
    pub attribute: String,
    pub index: usize,
    pub mean: f64,
    pub deviation: f64,
    /// Values beyond these are far from all that training saw. A model of format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub familiar: Option<[f64; 2]>,
    /// The types whose objects always had it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub carriers: Vec<u32>,
}

impl Column {
    /// A column that has seen no number yet.
    pub fn new(attribute: &str, index: usize) -> Self {
        let attribute = attribute.to_owned();
        Self { attribute, index, mean: 0.0, deviation: 1.0, familiar: None, carriers: Vec::new() }
    }

    /// Whether it is a function of no object.
    pub fn is_shared(&self) -> bool {
        self.attribute.starts_with('(')
    }

    pub fn standardised(&self, number: f64) -> f32 {
        ((number - self.mean) / self.deviation).clamp(-WILDEST, WILDEST) as f32
    }

    /// Whether `number` is far from all that training saw. An undefined one is not.
    pub fn is_far(&self, number: f64) -> bool {
        let reach = WILDEST * self.deviation;
        let [low, high] = self.familiar.unwrap_or([self.mean - reach, self.mean + reach]);
        number < low || number > high
    }
}

/// The column that holds a function such as `x`, `box-2` or `battery`.
pub(crate) fn column_of(columns: &[Column], function: &str) -> Option<usize> {
    let find =
        |attribute: &str, index| columns.iter().position(|it| it.attribute == attribute && it.index == index);
    let element = || {
        let (attribute, index) = function.rsplit_once('-')?;
        find(attribute, index.parse().ok()?)
    };
    find(function, 0).or_else(element).or_else(|| find(&format!("({function})"), 0))
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    width: usize,
    /// `[objects, width]`, NaN where an object lacks a number. A scene with no object gets one.
    cells: Vec<f64>,
    objects: usize,
    /// The values of the functions of two objects, by their place among the relations and those objects.
    relations: FxHashMap<(usize, [u32; 2]), f64>,
    /// For each of the task's functions, its place among the columns or the relations.
    places: Vec<Option<usize>>,
}

impl Table {
    /// The attributes at the start of `task`, and the numbers that no skill changes.
    pub fn new(task: &Task, columns: &[Column], relations: &[Column]) -> Self {
        let (width, objects) = (columns.len(), task.object_count().max(1));
        let place = |(function, arity)| column_of(if arity < 2 { columns } else { relations }, function);
        let mut table = Self {
            width,
            cells: vec![f64::NAN; objects * width],
            objects,
            relations: FxHashMap::default(),
            places: task.skills().functions().map(place).collect(),
        };
        for object in 0..task.object_count() {
            for (place, column) in columns.iter().enumerate() {
                let number =
                    task.attributes(object).get(&column.attribute).and_then(|it| it.get(column.index));
                table.cells[object * width + place] = number.copied().unwrap_or(f64::NAN);
            }
        }
        task.fixed_number_atoms().for_each(|(atom, number)| table.set(atom, number));
        table
    }

    /// The same with the numbers of `state`.
    pub fn at(&self, task: &Task, state: &State) -> Self {
        let mut table = self.clone();
        task.number_atoms(state).for_each(|(atom, number)| table.set(atom, number));
        table
    }

    fn set(&mut self, atom: Atom, number: f64) {
        let Some(place) = self.place(atom) else { return };
        match *atom.arguments {
            [] => self.cells.iter_mut().skip(place).step_by(self.width).for_each(|cell| *cell = number),
            [object] => self.cells[object as usize * self.width + place] = number,
            [from, to] => drop(self.relations.insert((place, [from, to]), number)),
            _ => {}
        }
    }

    pub fn place(&self, atom: Atom) -> Option<usize> {
        self.places[atom.symbol]
    }

    pub fn objects(&self) -> u32 {
        self.objects as u32
    }

    pub fn row(&self, object: u32) -> &[f64] {
        &self.cells[object as usize * self.width..][..self.width]
    }

    /// The object that a subgoal with these `changes` moves: the first argument whose numbers change, or else any whose do.
    pub fn moved(call: Atom, changes: &[(Atom, f64)]) -> Option<u32> {
        let changed = || changes.iter().filter(|it| it.0.arguments.len() == 1).map(|it| it.0.arguments[0]);
        call.arguments
            .iter()
            .copied()
            .find(|&argument| changed().any(|it| it == argument))
            .or(changed().next())
    }

    pub fn row_after(&self, object: u32, changes: &[(Atom, f64)]) -> Vec<f64> {
        let mut numbers = self.row(object).to_vec();
        for &(atom, number) in
            changes.iter().filter(|it| it.0.arguments.is_empty() || it.0.arguments == [object])
        {
            self.place(atom).into_iter().for_each(|place| numbers[place] = number);
        }
        numbers
    }

    /// Every value of a function of two objects, in rising order.
    pub fn all_of_relation(&self, place: usize) -> Vec<f64> {
        let mut all: Vec<f64> = self.relations.iter().filter(|it| it.0.0 == place).map(|it| *it.1).collect();
        all.sort_unstable_by(f64::total_cmp);
        all
    }

    pub fn relation(&self, place: usize, ends: [u32; 2]) -> Option<f64> {
        self.relations.get(&(place, ends)).copied().filter(|number| !number.is_nan())
    }
}
