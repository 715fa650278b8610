//! Success against System 1's time under disturbance: the gate, beside ungated chunks of several lengths.

use std::path::Path;

use plotters::prelude::*;
use subgoal_benches::Rate;
use subgoal_engine::BoxError;
use subgoal_fixtures::Trial;
use subgoal_policies::{Blind, Run};
use subgoal_values::Device;

use crate::{Bench, FALSE_ALARMS, lead, success};

const CHUNKS: [usize; 4] = [8, 16, 32, 64];

struct Point {
    label: String,
    /// Microseconds of policy, done signal and monitor in a control step.
    cost: f64,
    rate: Rate,
}

impl Point {
    fn new(label: String, runs: &[Run]) -> Self {
        let seconds: f64 = runs
            .iter()
            .flat_map(|run| [run.trace.policy, run.trace.done, run.trace.monitor])
            .map(|cost| cost.seconds)
            .sum();
        Self {
            label,
            cost: 1e6 * seconds / runs.iter().map(|run| run.trace.steps).sum::<usize>() as f64,
            rate: success(runs),
        }
    }
}

pub fn measure(bench: &Bench, full: &Trial, plots: Option<&Path>) -> Result<(), BoxError> {
    let (full, monitor) = (full.clone().disturbed(true), bench.world.policy(Device::Cpu)?.monitor());
    let gated = bench.runs(&full)?;
    let mut points = vec![Point::new("gated".into(), &gated)];
    println!("gated: {}, {:.1} µs a step", points[0].rate, points[0].cost);

    let ungated = CHUNKS.map(|chunk| (format!("chunk {chunk}"), full.clone().monitor(None).chunk(chunk)));
    let ablated = [
        ("no context".to_owned(), full.clone().monitor(Some(monitor.clone().blind(Blind::Context)))),
        ("no observation".to_owned(), full.clone().monitor(Some(monitor.blind(Blind::Observation)))),
        ("no recovery".to_owned(), full.clone().alarms(0)),
    ];
    for (label, trial) in ungated.into_iter().chain(ablated) {
        let thresholds = trial.calibrate(FALSE_ALARMS)?;
        let runs = bench.runs(&trial.thresholds(thresholds))?;
        let point = Point::new(label, &runs);
        println!(
            "{}: {}, {:.1} µs a step; the gate leads by {}",
            point.label,
            point.rate,
            point.cost,
            lead(&gated, &runs)
        );
        points.push(point);
    }
    plots.map_or(Ok(()), |folder| {
        plot(&folder.join(format!("gate-{}.svg", bench.world)), &bench.world.to_string(), &points)
    })
}

/// `points` are the gate, then the ungated chunks, then the ablations.
fn plot(path: &Path, world: &str, points: &[Point]) -> Result<(), BoxError> {
    let area = SVGBackend::new(path, (560, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let shown = &points[..=CHUNKS.len()];
    let widest = shown.iter().map(|point| point.cost).fold(0.0, f64::max);
    let ends = shown.iter().flat_map(|point| point.rate.interval()).map(|end| 100.0 * end);
    let (low, high) = ends.fold((100.0_f64, 0.0_f64), |(low, high), end| (low.min(end), high.max(end)));
    let mut chart = ChartBuilder::on(&area)
        .caption(format!("{world}, unseen and disturbed"), ("sans-serif", 20))
        .margin(14)
        .x_label_area_size(46)
        .y_label_area_size(54)
        .build_cartesian_2d(0.0..1.25 * widest, low - 3.0..high + 3.0)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_desc("policy and monitor time (µs a control step)")
        .y_desc("success (%), with 95% interval")
        .draw()?;
    let at = |point: &Point| (point.cost, 100.0 * point.rate.share());
    let (grey, blue) = (RGBColor(110, 110, 110), RGBColor(0, 100, 200));
    chart.draw_series(LineSeries::new(shown[1..].iter().map(at), grey.stroke_width(2)))?;
    for (index, point) in shown.iter().enumerate() {
        let (colour, [low, high]) = (if index == 0 { blue } else { grey }, point.rate.interval());
        chart.draw_series([PathElement::new(
            [(point.cost, 100.0 * low), (point.cost, 100.0 * high)],
            colour,
        )])?;
        let label = Text::new(point.label.clone(), (8, 4), ("sans-serif", 15).into_font().color(&colour));
        chart.draw_series([EmptyElement::at(at(point)) + Circle::new((0, 0), 5, colour.filled()) + label])?;
    }
    Ok(area.present()?)
}
