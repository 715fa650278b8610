//! Where objects are, as the network sees it: who is near whom, and the gaps between them.

use serde::{Deserialize, Serialize};
use subgoal_graph::Measure;

use super::columns::{Column, Table, column_of};

/// The attribute that holds a box: its lowest corner, and then its highest.
pub(crate) const BOX: &str = "box";

/// The most objects that one hears for being near them.
const NEIGHBOURS: usize = 6;

/// In a larger scene, an object's neighbours are sought among this many on either side of it along the first axis.
const SWEPT: usize = 64;

/// What a model of format 2 reads beyond the facts and the attributes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Geometry {
    /// Each with its unit: the size below which it is read in proportion, and above which by its logarithm.
    pub measures: Vec<(Measure, f64)>,
    /// The functions that say where an object is.
    pub axes: Vec<String>,
    /// The unit of the distance between two objects.
    pub unit: f64,
    /// Whether objects have a [`BOX`]. It is then read only through the measures, and never as an absolute place.
    pub has_boxes: bool,
    /// The functions of two objects.
    pub relations: Vec<Column>,
    /// For each skill, its controls.
    pub controls: Vec<Vec<Column>>,
}

/// Reads a millimetre of a small gap as sharply as a centimetre of a large one. An undefined number gives 0.
///
/// It is `log2(1 + |number / unit|) / 3` with the sign kept, made linear between powers of two by reading the float's bits.
pub(crate) fn stretch(number: f64, unit: f64) -> f32 {
    if number.is_nan() {
        return 0.0;
    }
    let size = 1.0 + (number / unit).abs().min(1e6) as f32;
    let logarithm = (size.to_bits() - 1.0_f32.to_bits()) as f32 / (1 << 23) as f32;
    (logarithm / 3.0).copysign(number as f32)
}

/// A measure of the numbers in a column of the first row or, if true, of the other.
pub(crate) type OnRows = Measure<(usize, bool)>;

/// A [`Geometry`] with its names resolved to columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ruler {
    own: Vec<(OnRows, f64)>,
    paired: Vec<(OnRows, f64)>,
    /// The place among `paired` of what says how far apart two objects are. With none, the axes say.
    clearance: Option<usize>,
    axes: Vec<usize>,
    unit: f64,
}

pub(crate) fn evaluate(measure: &OnRows, rows: [&[f64]; 2]) -> f64 {
    measure.evaluate(&|&(column, of_other)| rows[usize::from(of_other)][column])
}

/// `measure` on rows of `columns`, if they have all that it reads.
pub(crate) fn on_rows(measure: &Measure, columns: &[Column]) -> Option<OnRows> {
    measure.map(|reading| Some((column_of(columns, &reading.function)?, reading.of_other)))
}

impl Ruler {
    pub fn new(geometry: &Geometry, columns: &[Column]) -> Self {
        let resolved = |is_paired: bool| -> Vec<_> {
            let chosen = geometry.measures.iter().filter(|it| it.0.is_of_a_pair() == is_paired);
            chosen.filter_map(|(measure, unit)| Some((on_rows(measure, columns)?, *unit))).collect()
        };
        let paired = resolved(true);
        Self {
            own: resolved(false),
            clearance: paired.iter().position(|it| it.0.is_clearance()),
            paired,
            axes: geometry.axes.iter().filter_map(|axis| column_of(columns, axis)).collect(),
            unit: geometry.unit,
        }
    }

    /// The numbers that [`measure_own`](Self::measure_own) writes.
    pub fn own_width(&self) -> usize {
        self.own.len()
    }

    /// The numbers that [`measure_pair`](Self::measure_pair) writes.
    pub fn pair_width(&self) -> usize {
        self.paired.len() + usize::from(!self.axes.is_empty())
    }

    pub fn measure_own(&self, row: &[f64], out: &mut [f32]) {
        for ((measure, unit), out) in self.own.iter().zip(out) {
            *out = stretch(evaluate(measure, [row, row]), *unit);
        }
    }

    pub fn measure_pair(&self, rows: [&[f64]; 2], out: &mut [f32]) {
        for ((measure, unit), out) in self.paired.iter().zip(&mut *out) {
            *out = stretch(evaluate(measure, rows), *unit);
        }
        if !self.axes.is_empty() {
            out[self.paired.len()] = stretch(self.span(rows), self.unit);
        }
    }

    /// The straight way between two places.
    pub fn span(&self, [own, other]: [&[f64]; 2]) -> f64 {
        self.axes.iter().map(|&axis| (own[axis] - other[axis]).powi(2)).sum::<f64>().sqrt()
    }

    /// How far apart two objects are. It is NaN unless both have a place.
    fn distance(&self, rows: [&[f64]; 2]) -> f64 {
        match self.clearance {
            Some(place) => evaluate(&self.paired[place].0, rows),
            None if self.axes.is_empty() => f64::NAN,
            None => self.span(rows),
        }
    }

    /// Those of `others` that are nearest to an object with the numbers in `row`.
    pub fn nearest(&self, table: &Table, row: &[f64], others: impl Iterator<Item = u32>) -> Vec<u32> {
        let distances = others.map(|other| (self.distance([row, table.row(other)]), other));
        let mut near: Vec<_> = distances.filter(|it| !it.0.is_nan()).collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.into_iter().take(NEIGHBOURS).map(|(_, other)| other).collect()
    }

    /// Each object's nearest others, as the neighbour and then the object that hears it.
    pub fn neighbours(&self, table: &Table) -> Vec<[u32; 2]> {
        if self.clearance.is_none() && self.axes.is_empty() {
            return Vec::new();
        }
        let mut order: Vec<u32> = (0..table.objects()).collect();
        if let Some(&axis) = self.axes.first().filter(|_| order.len() > SWEPT) {
            order.sort_by(|&a, &b| table.row(a)[axis].total_cmp(&table.row(b)[axis]));
        }
        let mut pairs = Vec::new();
        for (place, &object) in order.iter().enumerate() {
            let around = &order[place.saturating_sub(SWEPT)..order.len().min(place + SWEPT + 1)];
            let others = around.iter().copied().filter(|&other| other != object);
            pairs.extend(
                self.nearest(table, table.row(object), others).into_iter().map(|other| [other, object]),
            );
        }
        pairs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_odd_and_rises_by_a_third_at_each_doubling() {
        assert_eq!(
            [0.0, 2.0, -6.0, 14.0, f64::NAN].map(|it| (3.0 * stretch(it, 2.0)).round()),
            [0.0, 1.0, -2.0, 3.0, 0.0]
        );
        assert!(stretch(0.001, 2.0) > 0.0 && stretch(f64::INFINITY, 2.0) < 7.0);
    }
}
