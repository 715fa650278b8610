//! Latency against the width and the batch, and throughput against the number of searches.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use subgoal_engine::{Bans, Stats};

use crate::defaults::{PROFILE_BUDGET, PROFILE_WIDTHS};
use crate::many::side_by_side;
use crate::{
    Case, Config, Error, Loading, Machine, Plot, Point, Progress, Purpose, Scale, Scenario, Scene,
    SceneSearch, Skills, Split, Task, Width, figure, quantile,
};

/// Unless told how often, each row repeats this often if it fits in this time, and at least this often.
const REPEATS: usize = 100;
const TIME_FOR_A_ROW: Duration = Duration::from_secs(2);
const FEWEST_REPEATS: usize = 5;

/// The worlds of a scenario that the repeats go through.
const SCENES: usize = 100;

const MOST_SEARCHES: usize = 4096;

const PHASES: [&str; 5] = ["select", "expand", "features", "evaluate", "backup"];

/// What to profile.
#[derive(Clone)]
pub struct Profiling {
    config: Config,
    widths: Vec<Width>,
    batches: Vec<usize>,
    searches: Vec<usize>,
    repeats: Option<usize>,
}

impl Profiling {
    /// Times the searches of `config`, with a row for each width at each batch.
    pub fn new(config: Config) -> Self {
        let widths = config.width.map_or(PROFILE_WIDTHS.map(Width::Fixed).into(), |width| vec![width]);
        Self {
            widths,
            batches: vec![config.batch()],
            searches: vec![1],
            repeats: None,
            config: config.or_budget(PROFILE_BUDGET),
        }
    }

    /// The widths. Default: the config's, or else [several](PROFILE_WIDTHS).
    pub fn widths(self, widths: Vec<Width>) -> Self {
        Self { widths, ..self }
    }

    /// The batches. Default: the config's.
    pub fn batches(self, batches: Vec<usize>) -> Self {
        Self { batches, ..self }
    }

    /// The numbers of searches to run at once, as [`plan_many`](crate::plan_many) does. Default: 1.
    pub fn searches(self, searches: Vec<usize>) -> Self {
        Self { searches, ..self }
    }

    /// The repeats of each row, and at least 1. Default: 100, or as few as 5 where they are slow.
    pub fn repeats(self, repeats: usize) -> Self {
        Self { repeats: Some(repeats.max(1)), ..self }
    }

    /// The task to time for one scene. A large one is grounded in a focus, as a planner would.
    pub fn task(&self, skills: Skills, scene: &Scene) -> Result<Arc<Task>, Error> {
        Ok(Arc::new(SceneSearch::load(
            skills,
            scene,
            &*self.config.scorer(),
            &Loading::default().focus(true),
        )?))
    }

    /// The tasks to time for `scenario`: the first scenes of its test worlds.
    pub fn tasks_of(&self, scenario: &dyn Scenario, split: Split) -> Result<Vec<Arc<Task>>, Error> {
        let (skills, mut tasks) = (self.config.skills_in(scenario), Vec::new());
        for episode in 0..SCENES {
            let world =
                scenario.world(&Case::new(Purpose::Test, self.config.seed, episode).with_split(split));
            tasks.push(
                self.task(skills.clone(), &world.and_then(|mut world| world.scene()).map_err(Error::world)?)?,
            );
        }
        Ok(tasks)
    }

    /// Times searches from the start of each of `tasks` in turn, each with an empty graph and no cache.
    pub fn run(&self, tasks: &[Arc<Task>], progress: &(dyn Fn(Progress) + Sync)) -> Result<Profile, Error> {
        self.config.check()?;
        if tasks.is_empty() || self.widths.is_empty() || self.batches.is_empty() {
            return Err(Error::Setting(
                "a profile needs at least one task, and one of `widths` and of `batches`".into(),
            ));
        }
        if self.searches.is_empty() || self.searches.iter().any(|it| !(1..=MOST_SEARCHES).contains(it)) {
            return Err(Error::Setting(format!("`searches` must have numbers from 1 to {MOST_SEARCHES}")));
        }
        self.config.install(|| self.time(tasks, progress))?
    }

    fn time(&self, tasks: &[Arc<Task>], progress: &dyn Fn(Progress)) -> Result<Profile, Error> {
        let mut settings = Vec::new();
        for (&searches, &batch) in
            self.searches.iter().flat_map(|own| self.batches.iter().map(move |it| (own, it)))
        {
            settings.extend(self.widths.iter().map(|&width| (width, batch, searches)));
        }
        let mut samples = vec![Vec::new(); settings.len()];
        let (started, repeats) = (Instant::now(), self.repeats.unwrap_or(REPEATS));
        // Round 0 is the warm-up. The rows take turns, so that a drift in the machine's speed meets them all.
        for round in 0..=repeats {
            for (&(width, batch, searches), samples) in settings.iter().zip(&mut samples) {
                let search = |number: usize| {
                    let options = self.config.options().width(width).batch(batch);
                    let task = Arc::clone(&tasks[(round + number) % tasks.len()]);
                    let mut search = SceneSearch::of_task(task, self.config.scorer(), options)?;
                    Ok::<_, Error>(search.search(&self.config.limits(), &Bans::default())?.stats)
                };
                let begun = Instant::now();
                let stats = side_by_side(searches, self.config.searches_at_once(), search)?;
                let sample = (begun.elapsed().as_secs_f64(), stats.into_iter().collect::<Result<_, _>>()?);
                samples.extend((round > 0).then_some(sample));
            }
            progress(Progress::new("profiling", round, repeats));
            let is_slow = started.elapsed() > TIME_FOR_A_ROW * settings.len() as u32;
            if self.repeats.is_none() && round >= FEWEST_REPEATS && is_slow {
                break;
            }
        }
        let rows = settings.into_iter().zip(samples).map(|(setting, samples)| Row::new(setting, &samples));
        Ok(Profile { rows: rows.collect(), machine: Machine::this() })
    }
}

/// One width at one batch and one number of searches. Each number is a median over the searches unless it says otherwise.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The width.
    pub width: Width,
    /// The batch.
    pub batch: usize,
    /// The searches that ran at once.
    pub searches: usize,
    /// How often that was timed.
    pub repeats: usize,
    /// The mean number of subgoals that an expansion kept.
    pub kept: f64,
    /// The expansions of one search.
    pub expansions: u64,
    /// The time of one search.
    pub seconds: f64,
    /// Its 95th percentile.
    pub p95: f64,
    /// Its 99th percentile.
    pub p99: f64,
    /// The time over the expansions.
    pub seconds_per_expansion: f64,
    /// The expansions of all searches together, over the time that they took with their setting up. It is a median over the repeats.
    pub expansions_per_second: f64,
    /// The time by phase.
    pub phases: subgoal_engine::Phases,
    /// The share of the batch that a round filled.
    pub batch_fill: f64,
    /// The most bytes that any of the searches held, as the memory cap counts them.
    pub peak_bytes: usize,
}

impl Row {
    fn new((width, batch, searches): (Width, usize, usize), repeats: &[(f64, Vec<Stats>)]) -> Self {
        let samples = Vec::from_iter(repeats.iter().flat_map(|it| it.1.iter().cloned()));
        let rate = |(seconds, all): &(f64, Vec<Stats>)| {
            all.iter().map(|it| it.expansions as f64).sum::<f64>() / seconds
        };
        let at = |share, part: fn(&Stats) -> f64| quantile(samples.iter().map(part), share);
        let mut phases = subgoal_engine::Phases::default();
        phases.select = at(0.5, |it| it.phases.select);
        phases.expand = at(0.5, |it| it.phases.expand);
        phases.features = at(0.5, |it| it.phases.features);
        phases.evaluate = at(0.5, |it| it.phases.evaluate);
        phases.backup = at(0.5, |it| it.phases.backup);
        Self {
            width,
            batch,
            searches,
            repeats: repeats.len(),
            expansions_per_second: quantile(repeats.iter().map(rate), 0.5),
            kept: at(0.5, |it| it.kept),
            expansions: at(0.5, |it| it.expansions as f64) as u64,
            seconds: at(0.5, |it| it.seconds),
            p95: at(0.95, |it| it.seconds),
            p99: at(0.99, |it| it.seconds),
            seconds_per_expansion: at(0.5, |it| it.seconds / it.expansions.max(1) as f64),
            phases,
            batch_fill: at(0.5, |it| it.batch_fill),
            peak_bytes: samples.iter().map(|it| it.bytes).max().unwrap_or(0),
        }
    }

    fn phase_seconds(&self) -> [f64; 5] {
        let phases = &self.phases;
        [phases.select, phases.expand, phases.features, phases.evaluate, phases.backup]
    }
}

/// The latencies measured. It displays as a table, and serializes as `subgoal profile --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The widths in order, for each batch in turn, and all that for each number of searches.
    pub rows: Vec<Row>,
    /// Where they were measured.
    pub machine: Machine,
}

impl Profile {
    /// An SVG image of the latency against each setting that varies, and of its phases.
    pub fn plot(&self) -> Result<String, Error> {
        let crowds = Vec::from_iter(self.rows.chunk_by(|a, b| a.searches == b.searches));
        let batches = crowds.first().into_iter().flat_map(|rows| rows.chunk_by(|a, b| a.batch == b.batch));
        let batches: Vec<Vec<&Row>> = batches.map(|rows| rows.iter().collect()).collect();
        let mut plots = Vec::new();
        if let Some(first) = batches.first().filter(|first| first.len() > 1 || batches.len() == 1) {
            let title = format!("at batch {}", first[0].batch);
            plots.extend(panels(&title, "width K", first, |row| row.width.to_string()));
        }
        if batches.len() > 1 {
            let widest: Vec<&Row> = batches.iter().filter_map(|rows| rows.last().copied()).collect();
            let title = format!("at width {}", widest[0].width);
            plots.extend(panels(&title, "batch B", &widest, |row| row.batch.to_string()));
        }
        if crowds.len() > 1 {
            let x = Scale::Named(crowds.iter().map(|rows| rows[0].searches.to_string()).collect());
            let mut plot = Plot::new(
                "All searches together",
                ("searches at once", x),
                ("expansions a ms", Scale::FromZero),
            );
            for (place, Row { width, batch, .. }) in crowds[0].iter().enumerate() {
                let point = |(rows, x): (&&[Row], u32)| {
                    Point::new(x.into(), 1e-3 * rows[place].expansions_per_second)
                };
                plot.line(
                    &format!("K = {width}, batch {batch}"),
                    crowds.iter().zip(0..).map(point).collect::<Vec<_>>(),
                );
            }
            plots.push(plot);
        }
        figure(&plots, 2)
    }
}

fn panels(title: &str, axis: &str, rows: &[&Row], name: fn(&Row) -> String) -> [Plot; 2] {
    let x = || (axis, Scale::Named(rows.iter().map(|row| name(row)).collect()));
    let points = |height: &dyn Fn(&Row) -> f64| -> Vec<Point> {
        rows.iter().zip(0..).map(|(row, place)| Point::new(f64::from(place), height(row))).collect()
    };
    let mut latency = Plot::new(format!("One search, {title}"), x(), ("ms", Scale::FromZero));
    let mut phases = Plot::new(format!("One expansion, {title}"), x(), ("µs", Scale::FromZero));
    latency.line("median", points(&|row| 1e3 * row.seconds));
    latency.line("p95", points(&|row| 1e3 * row.p95));
    latency.line("p99", points(&|row| 1e3 * row.p99));
    phases.line("median", points(&|row| 1e6 * row.seconds_per_expansion));
    for (index, phase) in PHASES.iter().enumerate() {
        phases.line(phase, points(&|row| 1e6 * row.phase_seconds()[index] / row.expansions.max(1) as f64));
    }
    [latency, phases]
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "width batch   kept expansions  median ms    p95 ms    p99 ms  µs each")?;
        PHASES.iter().try_for_each(|phase| write!(out, " {phase:>8}"))?;
        writeln!(out, "  fill  peak MiB  searches  all a second")?;
        for row in &self.rows {
            write!(out, "{:>5} {:5} {:6.1} {:10} ", row.width, row.batch, row.kept, row.expansions)?;
            [row.seconds, row.p95, row.p99].iter().try_for_each(|time| write!(out, "{:10.3}", 1e3 * time))?;
            write!(out, " {:8.1}", 1e6 * row.seconds_per_expansion)?;
            let total = row.phase_seconds().iter().sum::<f64>().max(f64::MIN_POSITIVE);
            row.phase_seconds().iter().try_for_each(|time| write!(out, " {:7.0}%", 100.0 * time / total))?;
            writeln!(
                out,
                " {:4.0}% {:9.2} {:9} {:13.0}",
                100.0 * row.batch_fill,
                row.peak_bytes as f64 / f64::from(1 << 20),
                row.searches,
                row.expansions_per_second
            )?;
        }
        let repeats = self.rows.first().map_or(0, |row| row.repeats);
        write!(out, "\n{repeats} repeats a row after a warm-up, each with an empty graph; {}.", self.machine)
    }
}
