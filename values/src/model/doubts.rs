//! Whether a scene is like those that a model was trained on.

use subgoal_graph::Task;

use super::Model;
use crate::network::{Column, Table};

const CONSEQUENCE: &str = "its values are guesses, and `calibrated` is false";

impl Model {
    /// The numbers that all states of `task` share.
    pub(crate) fn table(&self, task: &Task) -> Table {
        let relations = self.manifest().geometry.as_ref().map_or(&[][..], |geometry| &geometry.relations);
        Table::new(task, &self.manifest().attributes, relations)
    }

    fn start_table(&self, task: &Task) -> Table {
        self.table(task).at(task, task.start())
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

    /// The columns in which `table` has a number that is far from the training data.
    pub(super) fn far_columns(&self, table: &Table) -> impl Iterator<Item = &Column> {
        let columns = self.manifest().attributes.iter().zip(0..);
        columns
            .filter(|(column, place)| (0..table.objects()).any(|it| column.is_far(table.row(it)[*place])))
            .map(|it| it.0)
    }

    /// A line for each attribute that the start of `task` lacks, or has far from the training data.
    pub(super) fn doubt_lines(&self, task: &Task) -> Vec<String> {
        let lacks = |column: &Column| {
            format!("the model was trained with `{}`, which is missing here; {CONSEQUENCE}", column.attribute)
        };
        let mut lines: Vec<String> = self.lacking(task).into_iter().map(lacks).collect();
        for Column { attribute, .. } in self.far_columns(&self.start_table(task)) {
            lines.push(format!(
                "a `{attribute}` is far from all that the model was trained on; {CONSEQUENCE}"
            ));
        }
        lines.dedup();
        lines
    }
}
