//! What a new model reads, and on what scale: every number in the log, and the geometry among them.

use std::collections::{BTreeMap, BTreeSet};

use subgoal_graph::{Measure, Skills};

use super::replay::Replay;
use crate::Error;
use crate::network::{BOX, Column, Geometry, Ruler, Table, column_of, on_rows};

/// The most attribute numbers and measures that a model reads.
const MOST_COLUMNS: usize = 256;
const MOST_MEASURES: usize = 48;

/// The units of the measures come from about this many states.
const SAMPLED_STATES: usize = 2000;

/// A measure's unit is this share of its lower quartile.
const UNIT: f64 = 0.05;

/// A number is familiar up to this many times the logged range beyond that range. A place may be further off, as only
/// its differences are read.
const REACH: f64 = 1.0;
const REACH_OF_A_PLACE: f64 = 4.0;

/// The columns of the objects' rows, and the geometry.
pub(super) fn read(
    skills: &Skills,
    replay: &Replay,
    learned_risk: bool,
) -> Result<(Vec<Column>, Geometry), Error> {
    let (mut columns, mut relations) = names(skills, replay)?;
    // Where the skills state all the risk, an attribute that they have no name for cannot bear on the value.
    if !learned_risk && !skills.is_simulated() {
        let named = skills.functions().filter_map(|(function, _)| column_of(&columns, function));
        let named: BTreeSet<String> = named.map(|place| columns[place].attribute.clone()).collect();
        columns.retain(|column| named.contains(&column.attribute));
    }
    let starts: Vec<Table> = replay.tasks.iter().map(|task| Table::new(task, &columns, &relations)).collect();
    let mut tables = Vec::new();
    for node in replay.nodes.iter().filter(|node| replay.tasks[node.task].has_numbers()) {
        tables.push((node.task, starts[node.task].at(&replay.tasks[node.task], &node.state)));
    }
    tables.extend(starts.into_iter().enumerate().filter(|(task, _)| !replay.tasks[*task].has_numbers()));

    for (place, column) in columns.iter_mut().enumerate() {
        let (mut numbers, mut having, mut lacking) = (Vec::new(), BTreeSet::<u32>::new(), BTreeSet::new());
        for (task, table) in tables.iter().map(|(task, table)| (&replay.tasks[*task], table)) {
            for object in 0..task.object_count() {
                let number = table.row(object as u32)[place];
                if number.is_nan() { &mut lacking } else { &mut having }.extend(task.types(object));
                numbers.push(number);
            }
        }
        column.carriers = having.difference(&lacking).copied().collect();
        fit(column, numbers);
    }
    for (place, relation) in relations.iter_mut().enumerate() {
        fit(relation, tables.iter().flat_map(|(_, table)| table.all_of_relation(place)).collect());
    }
    let sample: Vec<&Table> =
        tables.iter().map(|it| &it.1).step_by(tables.len() / SAMPLED_STATES + 1).collect();
    let geometry =
        Geometry { relations, controls: controls(skills, replay), ..measures(skills, &columns, &sample) };
    Ok((columns, geometry))
}

/// The columns and the relations, with no scales yet.
fn names(skills: &Skills, replay: &Replay) -> Result<(Vec<Column>, Vec<Column>), Error> {
    let (mut attributes, mut functions) = (BTreeMap::new(), BTreeSet::new());
    for task in &replay.tasks {
        for (attribute, numbers) in (0..task.object_count()).flat_map(|object| task.attributes(object)) {
            let length = attributes.entry(attribute).or_insert(0);
            *length = numbers.len().max(*length);
        }
        functions
            .extend(task.fixed_number_atoms().chain(task.number_atoms(task.start())).map(|it| it.0.symbol));
    }
    let each = |(attribute, length): (&String, usize)| {
        (0..length).map(|it| Column::new(attribute, it)).collect::<Vec<_>>()
    };
    let (mut columns, mut relations): (Vec<_>, _) =
        (attributes.into_iter().flat_map(each).collect(), Vec::new());
    for ((function, arity), _) in skills.functions().zip(0..).filter(|(_, symbol)| functions.contains(symbol))
    {
        match arity {
            0 => columns.push(Column::new(&format!("({function})"), 0)),
            1 if column_of(&columns, function).is_none() => columns.push(Column::new(function, 0)),
            2 => relations.push(Column::new(function, 0)),
            _ => {}
        }
    }
    if columns.len() + relations.len() > MOST_COLUMNS {
        let (place, what) = (subgoal_graph::Place::new("the episodes", 0), "distinct attribute numbers");
        return Err(subgoal_graph::Error::TooLarge { place, what, limit: MOST_COLUMNS }.into());
    }
    Ok((columns, relations))
}

/// Sets the scale and the familiar range of `column` from those of `numbers` that are defined.
fn fit(column: &mut Column, mut numbers: Vec<f64>) {
    numbers.retain(|number| number.is_finite());
    if numbers.is_empty() {
        return;
    }
    let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
    let deviation =
        (numbers.iter().map(|number| (number - mean).powi(2)).sum::<f64>() / numbers.len() as f64).sqrt();
    let (low, high) =
        (numbers.iter().copied().fold(mean, f64::min), numbers.iter().copied().fold(mean, f64::max));
    let reach =
        (high - low).max(0.1 * mean.abs()) * if column.attribute == BOX { REACH_OF_A_PLACE } else { REACH };
    column.mean = mean;
    column.deviation = if deviation > 1e-9 { deviation } else { 1.0 };
    column.familiar = Some([low - reach, high + reach]);
}

fn controls(skills: &Skills, replay: &Replay) -> Vec<Vec<Column>> {
    let mut values = vec![Vec::new(); skills.signature().skills.len()];
    for node in replay.nodes.iter().filter(|_| skills.has_controls()) {
        let task = &replay.tasks[node.task];
        node.subgoals.iter().for_each(|&it| values[task.subgoal_atom(it).symbol].push(task.control(it)));
    }
    let of_skill = |(skill, values): (usize, &Vec<&[f64]>)| {
        let column = |(place, name): (usize, &String)| {
            let mut column = Column::new(name, 0);
            fit(&mut column, values.iter().map(|control| control[place]).collect());
            column
        };
        skills.controls(skill).iter().enumerate().map(column).collect()
    };
    values.iter().enumerate().map(of_skill).collect()
}

/// The measures of boxes, if objects have them, and those that the skills make themselves.
fn measures(skills: &Skills, columns: &[Column], sample: &[&Table]) -> Geometry {
    let corners = columns.iter().filter(|column| column.attribute == BOX).count();
    let has_boxes = corners == 4 || corners == 6;
    let (mut all, mut axes) = (Vec::new(), skills.placed_functions());
    if has_boxes {
        all = Measure::of_boxes(BOX, corners / 2);
        axes.retain(|axis| column_of(columns, axis).is_some_and(|it| columns[it].attribute != BOX));
    }
    axes.retain(|axis| column_of(columns, axis).is_some());
    for measure in axes.iter().map(|axis| Measure::offset(axis)).chain(skills.measures()) {
        if !all.contains(&measure) && on_rows(&measure, columns).is_some() && all.len() < MOST_MEASURES {
            all.push(measure);
        }
    }
    if has_boxes && axes.is_empty() {
        axes = (0..corners).map(|corner| format!("{BOX}-{corner}")).collect();
    }

    let measures = all.into_iter().map(|measure| (measure, 1.0)).collect();
    let mut geometry = Geometry { measures, axes, unit: 1.0, has_boxes, ..Geometry::default() };
    let ruler = Ruler::new(&geometry, columns);
    let (mut near, mut any) = (Vec::new(), Vec::new());
    for table in sample {
        near.extend(
            ruler.neighbours(table).into_iter().map(|[other, own]| [table.row(own), table.row(other)]),
        );
        let objects = || (0..table.objects().min(12)).map(|object| table.row(object));
        any.extend(objects().flat_map(|own| objects().map(move |other| [own, other])));
    }
    geometry.unit = unit(near.iter().map(|&rows| ruler.span(rows))).unwrap_or(1.0);
    for (measure, own_unit) in &mut geometry.measures {
        let Some(measure) = on_rows(measure, columns) else { continue };
        let value =
            |rows: &[&[f64]; 2]| measure.evaluate(&|&(column, of_other)| rows[usize::from(of_other)][column]);
        *own_unit = unit(near.iter().map(value)).or_else(|| unit(any.iter().map(value))).unwrap_or(1.0);
    }
    geometry
}

fn unit(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sizes: Vec<f64> = values.map(f64::abs).filter(|size| size.is_finite() && *size > 1e-12).collect();
    sizes.sort_unstable_by(f64::total_cmp);
    sizes.get(sizes.len() / 4).map(|quartile| UNIT * quartile)
}
