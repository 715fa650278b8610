//! Success against System 1's time where things move: the gate, beside ungated chunks of several lengths.

use std::num::NonZeroUsize;
use std::sync::Arc;

use subgoal::policies::Blind;
use subgoal::{BoxError, Config, Device, Plot, Point, Rate, Run, Scale, Trial};
use subgoal_fixtures::WorldKind;

use crate::{Bench, lead, recalibrated, success};

const CHUNKS: [usize; 4] = [8, 16, 32, 64];

struct Measured {
    label: String,
    /// Microseconds of policy, done signal and monitor in a control step.
    cost: f64,
    rate: Rate,
}

impl Measured {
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

pub fn measure(bench: &Bench, full: &Trial) -> Result<Plot, BoxError> {
    // Only on the conveyor do things move with no disturbance.
    let is_disturbed = bench.world != WorldKind::ConveyorPicking;
    let (full, monitor) = (full.clone().disturbed(is_disturbed), bench.world.policy(Device::Cpu)?.monitor());
    let gated = bench.runs(&full)?;
    let mut points = vec![Measured::new("gated".into(), &gated)];
    println!("gated: {}, {:.1} µs a step", points[0].rate, points[0].cost);

    let ungated = CHUNKS.map(|chunk| {
        let change = |config: &mut Config| {
            (config.acting.gate, config.acting.chunk) = (false, NonZeroUsize::new(chunk))
        };
        (format!("chunk {chunk}"), full.with(change))
    });
    let blind = |to| {
        let monitor = monitor.clone().blind(to);
        full.with(|config| config.equip = Some(Arc::new(move |executor| executor.monitor(monitor.clone()))))
    };
    let ablated = [
        ("no context".to_owned(), blind(Blind::Context)),
        ("no observation".to_owned(), blind(Blind::Observation)),
        ("no recovery".to_owned(), full.with(|config| config.acting.alarms = Some(0))),
    ];
    for (label, trial) in ungated.into_iter().chain(ablated) {
        let runs = bench.runs(&recalibrated(&trial?)?)?;
        let point = Measured::new(label, &runs);
        println!(
            "{}: {}, {:.1} µs a step; the gate leads by {}",
            point.label,
            point.rate,
            point.cost,
            lead(&gated, &runs)
        );
        points.push(point);
    }
    Ok(plot(bench.world, is_disturbed, &points))
}

/// `points` are the gate, then the ungated chunks, then the ablations.
fn plot(world: WorldKind, is_disturbed: bool, points: &[Measured]) -> Plot {
    let (x, y) = (("policy and monitor time (µs a step)", Scale::FromZero), ("success (%)", Scale::Linear));
    let mut plot =
        Plot::new(format!("{world}, unseen{}", if is_disturbed { " and disturbed" } else { "" }), x, y);
    plot.line("gated chunks of 64", [Point::rate(points[0].cost, points[0].rate)]);
    let ungated =
        CHUNKS.iter().zip(&points[1..]).map(|(chunk, it)| Point::rate(it.cost, it.rate).label(chunk));
    plot.line("ungated, by chunk length", ungated);
    plot
}
