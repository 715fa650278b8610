//! Plots as SVG: lines of points with intervals, in a grid of panels over one legend.

use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::Error;

const PANEL: (u32, u32) = (420, 310);
const LEGEND_ROW: u32 = 22;
const LEGEND_COLUMN: u32 = 210;
const FONT: &str = "sans-serif";

/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(90, 90, 90),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];

/// A measurement.
#[derive(Clone, Debug)]
pub struct Point {
    x: f64,
    y: f64,
    interval: [f64; 2],
    label: String,
}

impl Point {
    /// A point with no interval and no label.
    pub fn new(x: f64, y: f64) -> Self {
        Self { x, y, interval: [y, y], label: String::new() }
    }

    /// A rate in percent, with its interval.
    pub fn rate(x: f64, rate: crate::Rate) -> Self {
        Self::new(x, 100.0 * rate.share()).interval(rate.interval().map(|end| 100.0 * end))
    }

    /// The ends of its bar.
    pub fn interval(self, interval: [f64; 2]) -> Self {
        Self { interval, ..self }
    }

    /// The text beside it.
    pub fn label(self, label: impl ToString) -> Self {
        Self { label: label.to_string(), ..self }
    }
}

/// How positions on an axis follow its numbers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Scale {
    /// Evenly, over the range of the points.
    Linear,
    /// Evenly, from 0.
    FromZero,
    /// Evenly, from 0 to 100.
    Percent,
    /// By their logarithm.
    Logarithmic,
    /// The points stand at 0, 1, 2 and so on, under these names.
    Named(Vec<String>),
}

/// One panel.
#[derive(Clone, Debug)]
pub struct Plot {
    title: String,
    axes: [(String, Scale); 2],
    lines: Vec<(String, Vec<Point>)>,
    guides: Vec<(String, Option<f64>)>,
}

impl Plot {
    /// An empty panel, with the title and scale of each axis.
    pub fn new(title: impl ToString, x: (&str, Scale), y: (&str, Scale)) -> Self {
        let axes = [x, y].map(|(title, scale)| (title.to_owned(), scale));
        Self { title: title.to_string(), axes, lines: Vec::new(), guides: Vec::new() }
    }

    /// Adds points joined by a line. A name has one colour in all panels of a figure.
    pub fn line(&mut self, name: &str, points: impl IntoIterator<Item = Point>) {
        self.lines.push((name.to_owned(), points.into_iter().collect()));
    }

    pub(crate) fn titled(self, title: &str) -> Self {
        Self { title: title.to_owned(), ..self }
    }

    /// Adds a dashed level line through `point`.
    pub fn level(&mut self, name: &str, point: &Point) {
        self.guides.push((name.to_owned(), Some(point.y)));
    }

    /// Adds the dashed line on which both numbers are equal.
    pub fn diagonal(&mut self, name: &str) {
        self.guides.push((name.to_owned(), None));
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>, names: &[&str]) -> Result<(), Error> {
        let points = || self.lines.iter().flat_map(|line| &line.1);
        let levels = self.guides.iter().filter_map(|guide| guide.1);
        let x = Axis::new(&self.axes[0].1, points().map(|point| point.x));
        let y = Axis::new(&self.axes[1].1, points().flat_map(|point| point.interval).chain(levels));
        let mut chart = ChartBuilder::on(area)
            .caption(shorten(&self.title, 48), (FONT, 18))
            .margin(10)
            .margin_right(18)
            .x_label_area_size(42)
            .y_label_area_size(56)
            .build_cartesian_2d(x.clone(), y.clone())
            .map_err(Error::layout)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).bold_line_style(RGBColor(228, 231, 235)).label_style((FONT, 15));
        mesh.x_desc(&self.axes[0].0).y_desc(&self.axes[1].0).draw().map_err(Error::layout)?;

        for (name, level) in &self.guides {
            let ends = x.ends.map(|end| (end, level.map_or(end, |level| y.place(level))));
            let dashes = DashedLineSeries::new(ends, 6, 4, colour(names, name).stroke_width(2));
            chart.draw_series(dashes).map_err(Error::layout)?;
        }
        for (index, (name, points)) in self.lines.iter().enumerate() {
            // Lines step a little aside, so that their bars do not hide each other.
            let dodge = match x.scale {
                Scale::Named(_) => 0.06 * (index as f64 - (self.lines.len() - 1) as f64 / 2.0),
                _ => 0.0,
            };
            let colour = colour(names, name);
            let at = |point: &Point, height: f64| (x.place(point.x) + dodge, y.place(height));
            let line = LineSeries::new(points.iter().map(|point| at(point, point.y)), colour.stroke_width(2));
            chart.draw_series(line).map_err(Error::layout)?;
            let bar = |point: &Point| PathElement::new(point.interval.map(|end| at(point, end)), colour);
            chart.draw_series(points.iter().map(bar)).map_err(Error::layout)?;
            let dot = |point: &Point| {
                EmptyElement::at(at(point, point.y))
                    + Circle::new((0, 0), 3, colour.filled())
                    + Text::new(point.label.clone(), (5, 5), (FONT, 14).into_font().color(&colour))
            };
            chart.draw_series(points.iter().map(dot)).map_err(Error::layout)?;
        }
        Ok(())
    }
}

/// An SVG image of `plots`, `columns` to a row.
pub fn figure(plots: &[Plot], columns: usize) -> Result<String, Error> {
    let mut names: Vec<&str> = Vec::new();
    for plot in plots {
        for name in plot.lines.iter().map(|line| &line.0).chain(plot.guides.iter().map(|guide| &guide.0)) {
            names.extend((!names.contains(&&**name)).then_some(&**name));
        }
    }
    let columns = columns.clamp(1, plots.len().max(1));
    let rows = plots.len().div_ceil(columns).max(1);
    let (width, height) = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
    let across = width / LEGEND_COLUMN;
    let mut svg = String::new();
    {
        let size = (width, height + LEGEND_ROW * (names.len() as u32).div_ceil(across) + 6);
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        whole.fill(&WHITE).map_err(Error::layout)?;
        let (panels, legend) = whole.split_vertically(height);
        for (plot, area) in plots.iter().zip(panels.split_evenly((rows, columns))) {
            plot.draw(&area, &names)?;
        }
        for (name, index) in names.iter().zip(0..) {
            let at =
                ((index % across * LEGEND_COLUMN + 14) as i32, (index / across * LEGEND_ROW + 12) as i32);
            let entry = EmptyElement::at(at)
                + PathElement::new([(0, 0), (18, 0)], colour(&names, name).stroke_width(3))
                + Text::new(shorten(name, 28), (24, -6), (FONT, 16));
            legend.draw(&entry).map_err(Error::layout)?;
        }
        whole.present().map_err(Error::layout)?;
    }
    // The class tells our own plots from other images.
    Ok(svg.replacen("<svg ", r#"<svg class="subgoal" "#, 1))
}

fn colour(names: &[&str], name: &str) -> RGBColor {
    COLOURS[names.iter().position(|other| *other == name).unwrap_or(0) % COLOURS.len()]
}

fn shorten(text: &str, most: usize) -> String {
    let text = text.replace(char::is_control, " ");
    text.char_indices().nth(most).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

/// A scale fitted to its numbers. plotters sees only places, which are always linear.
#[derive(Clone)]
struct Axis {
    scale: Scale,
    ends: [f64; 2],
}

impl Axis {
    fn new(scale: &Scale, numbers: impl Iterator<Item = f64>) -> Self {
        let mut axis = Self { scale: scale.clone(), ends: [0.0, 1.0] };
        let places: Vec<f64> = numbers.map(|number| axis.place(number)).collect();
        let [low, high] = [f64::min, f64::max].map(|pick| places.iter().copied().reduce(pick).unwrap_or(0.0));
        let margin = if high > low { 0.08 * (high - low) } else { 0.5 };
        axis.ends = match scale {
            Scale::Named(names) => [-0.5, names.len().max(1) as f64 - 0.5],
            Scale::Percent => [0.0, 100.0],
            Scale::FromZero => [0.0, if high > 0.0 { 1.1 * high } else { 1.0 }],
            Scale::Linear => [low - margin, high + margin],
            Scale::Logarithmic => [low - margin.max(0.15), high + margin.max(0.15)],
        };
        axis
    }

    fn place(&self, number: f64) -> f64 {
        if matches!(self.scale, Scale::Logarithmic) { number.max(1e-9).log10() } else { number }
    }

    fn linear(&self) -> RangedCoordf64 {
        (self.ends[0]..self.ends[1]).into()
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, place: &f64, pixels: (i32, i32)) -> i32 {
        self.linear().map(place, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let [low, high] = self.ends;
        match &self.scale {
            _ if hint.max_num_points() == 0 => Vec::new(),
            Scale::Named(names) => (0..names.len()).map(|place| place as f64).collect(),
            Scale::Logarithmic => {
                let digits: &[f64] = if high - low < 2.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let decades = (low.floor() as i32..=high.ceil() as i32).map(f64::from);
                let places =
                    decades.flat_map(|decade| digits.iter().map(move |digit| decade + digit.log10()));
                places.filter(|place| (low..=high).contains(place)).collect()
            }
            _ => self.linear().key_points(7),
        }
    }

    fn range(&self) -> std::ops::Range<f64> {
        self.linear().range()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, place: &f64) -> String {
        let number = match &self.scale {
            Scale::Named(names) => return names.get(*place as usize).cloned().unwrap_or_default(),
            Scale::Logarithmic => 10_f64.powf(*place),
            _ => *place,
        };
        ((number * 1e9).round() / 1e9).to_string()
    }
}
