//! Whether a scene is like those that a model was trained on.

use subgoal_graph::Task;

use super::Model;
use crate::network::{Column, Table};

const CONSEQUENCE: &str = "its values are guesses, and `calibrated` is false";

impl Model {
    fn start_table(&self, task: &Task) -> Table {
        Table::new(task, &self.manifest().attributes, &[]).at(task, task.start())
    }

    /// The columns that an object lacks, though all of its type had them in training. A model of format 1 knows no types,
    /// so there they are the columns that every object lacks.
    pub(super) fn lacking(&self, task: &Task) -> Vec<&Column> {
        let table = self.start_table(task);
        let is_lacking = move |(place, column): (usize, &Column)| {
            let lacks = |object: &usize| table.row(*object as u32)[place].is_nan();
            let must_have =
                |object: usize| task.types(object).iter().any(|kind| column.carriers.contains(kind));
            if self.is_format_1() {
                (0..task.object_count()).all(|object| lacks(&object))
            } else {
                (0..task.object_count()).filter(lacks).any(must_have)
            }
        };
        let columns = self.manifest().attributes.iter().enumerate();
        columns.filter(|&column| is_lacking(column)).map(|(_, column)| column).collect()
    }

    /// A line for each attribute that the start of `task` lacks, or has far from the training data.
    pub(super) fn doubt_lines(&self, task: &Task) -> Vec<String> {
        let lacks = |column: &Column| {
            format!("the model was trained with `{}`, which is missing here; {CONSEQUENCE}", column.attribute)
        };
        let mut lines: Vec<String> = self.lacking(task).into_iter().map(lacks).collect();
        let table = self.start_table(task);
        for (place, column) in self.manifest().attributes.iter().enumerate() {
            if (0..table.objects()).any(|object| column.is_far(table.row(object)[place])) {
                let name = &column.attribute;
                lines
                    .push(format!("a `{name}` is far from all that the model was trained on; {CONSEQUENCE}"));
            }
        }
        lines.dedup();
        lines
    }
}
