//! Plays the episodes of one cell.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Domain, Limits, Options, Status, Width};
use subgoal_graph::{Scene, SceneSearch, Scorer, Task};
use subgoal_policies::{Bans, Happening, Plan, Planner, Subgoal};
use subgoal_trials::Trial;
use subgoal_values::{evaluator, scorer};

use super::baseline::{Allowed, Baseline, Find, by_rule};
use super::cell::{Cell, Played};
use super::mean_backups::MeanBackups;
use super::random_plans::RandomPlans;
use super::spec::{Limit, Spec, TaskSpec};
use super::subject::{Stage, Subject};
use super::variant::Method;
use crate::Error;

const BATCH: usize = 8;
const MAX_STEPS: u32 = 500;

/// Where skills have controls, a variant that does not search chooses among this many draws.
const GREEDY_DRAWS: usize = 256;

/// How a cell searches.
struct Searcher {
    options: Options,
    limits: Limits,
    method: Method,
    /// The settings of the baselines.
    baseline: MeanBackups,
}

impl Searcher {
    fn new(spec: &Spec, cell: &Cell, has_controls: bool) -> Self {
        let variant = &spec.variants[cell.variant];
        let (batch, ranking) = (variant.batch.map_or(BATCH, usize::from), variant.ranking());
        let (budget, time) = match cell.limit {
            Limit::Budget(budget) => (budget, Duration::MAX),
            Limit::Deadline(seconds) => (u64::MAX, Duration::from_secs_f64(seconds)),
        };
        let width = if has_controls && !variant.searches() { Width::Fixed(GREEDY_DRAWS) } else { cell.width };
        let options = Options::default().width(width).batch(batch).ranking(ranking).seed(cell.seed);
        Self {
            options: options.temperature(variant.temperature.unwrap_or(0.0)),
            limits: Limits::unlimited().budget(budget).time(time),
            method: variant.method(),
            baseline: MeanBackups { width: cell.width.most(), ranking, batch, budget, time, seed: cell.seed },
        }
    }

    /// What finds the plans in one episode of `trial`, unless the engine does.
    fn finder<'a>(&self, trial: &'a Trial, episode: usize) -> Option<Find<'a>> {
        let (baseline, model) = (self.baseline, trial.value_model());
        match self.method {
            Method::MeanBackups => Some(Box::new(move |task: &Arc<Task>, allowed: Allowed| {
                let found = baseline.search(
                    task,
                    task.start(),
                    &mut *evaluator(model, Arc::clone(task))?,
                    allowed,
                )?;
                Ok(Plan::new(found.value, found.way).with_expansions(found.expansions))
            })),
            Method::RandomPlans => {
                let seed = trial.case(episode).agent_seed();
                let mut plans = RandomPlans::new(scorer(model), baseline.budget, baseline.time, seed);
                Some(Box::new(move |task: &Arc<Task>, allowed: Allowed| plans.search(task, allowed)))
            }
            Method::Rule => {
                Some(Box::new(|task: &Arc<Task>, allowed: Allowed| by_rule(trial.scenario(), task, allowed)))
            }
            Method::Bellman | Method::Greedy | Method::Prior => None,
        }
    }
}

/// `tick` is called as each episode starts.
pub(super) fn cell(
    spec: &Spec,
    cell: &Cell,
    subject: &Subject,
    tick: &dyn Fn(),
) -> Result<Vec<Played>, Error> {
    let episodes = (0..spec.episodes.get()).inspect(|_| tick());
    match &subject.stage {
        Stage::Files { task, scorer } => {
            let searcher = Searcher::new(spec, cell, task.skills().has_controls());
            let luck = |episode| Pcg64Mcg::seed_from_u64(cell.seed.rotate_left(32) ^ episode as u64);
            episodes
                .map(|episode| {
                    sample(
                        task,
                        scorer,
                        &spec.tasks[cell.task],
                        subject.model.is_some(),
                        &searcher,
                        luck(episode),
                    )
                })
                .collect()
        }
        Stage::World(world) => {
            let trial = world.calibrated()?;
            let skills = trial.scenario().skills();
            let searcher = Searcher::new(spec, cell, skills.has_controls());
            let trial = trial.seed(cell.seed).search(searcher.options.clone(), searcher.limits.clone());
            let checks_plan = spec.tasks[cell.task].faithfulness == Some(true);
            let run = |episode| {
                let Some(find) = searcher.finder(&trial, episode) else {
                    return in_world(&trial, trial.planner(), episode, checks_plan);
                };
                let planner = Baseline { find, skills: skills.clone(), rest: trial.planner() };
                let played = in_world(&trial, planner, episode, checks_plan)?;
                Ok(Played {
                    predicted: played.predicted.filter(|_| searcher.method != Method::Rule),
                    ..played
                })
            };
            episodes.map(run).collect()
        }
    }
}

fn name(ending: impl serde::Serialize) -> String {
    serde_json::json!(ending).as_str().unwrap_or_default().to_owned()
}

fn in_world(
    trial: &Trial,
    mut planner: impl Planner<Scene = Scene, Subgoal = Subgoal>,
    episode: usize,
    checks_plan: bool,
) -> Result<Played, Error> {
    let (mut world, seed) =
        trial.scenario().start(&trial.case(episode)).map_err(subgoal_policies::Error::World)?;
    let (run, journal) = trial.agent(&mut planner).run_with_journal(&mut world, seed)?;
    let trace = &run.trace;
    Ok(Played {
        success: run.success,
        ending: name(run.stop),
        predicted: Some(run.predicted),
        subgoals: trace.events.iter().filter(|event| matches!(event.what, Happening::Began { .. })).count(),
        searches: trace.search.calls,
        expansions: trace.expansions,
        search_seconds: trace.search.seconds,
        latency: trace.latency,
        steps: trace.steps,
        acting_seconds: [trace.policy, trace.done, trace.monitor, trace.corrector, trace.verifier]
            .iter()
            .map(|cost| cost.seconds)
            .sum(),
        overruled: trace.overruled,
        difficulty: trial
            .scenario()
            .difficulty(&journal.start)
            .map(|(name, number)| (name.to_owned(), number)),
        plan_right: checks_plan.then(|| trial.plan_is_right(planner, episode)).transpose()?,
    })
}

/// One episode of a task that states its own outcomes. Each step draws the same luck, whatever is chosen.
fn sample(
    task: &Arc<Task>,
    scorer: &Arc<dyn Scorer>,
    spec: &TaskSpec,
    has_model: bool,
    searcher: &Searcher,
    mut luck: Pcg64Mcg,
) -> Result<Played, Error> {
    let seed = luck.random();
    let mut search =
        SceneSearch::of_task(Arc::clone(task), Arc::clone(scorer), searcher.options.clone().seed(seed))?;
    let mut baseline = None;
    if searcher.method == Method::MeanBackups {
        let evaluator = scorer.evaluator(Arc::clone(task)).map_err(subgoal_engine::Error::Evaluator)?;
        baseline = Some((MeanBackups { seed, ..searcher.baseline }, evaluator));
    }
    let (mut state, mut played) = (task.start().clone(), Played::default());
    for step in 0..spec.max_steps.unwrap_or(MAX_STEPS).min(spec.horizon.unwrap_or(u32::MAX)) {
        if task.status(&state) != Status::Open {
            break;
        }
        let started = Instant::now();
        let (subgoal, predicted, expansions) = match &mut baseline {
            Some((baseline, evaluator)) => {
                let found = baseline.search(task, &state, &mut **evaluator, &|_, _| true)?;
                (found.way.first().map(|step| step.0), has_model.then_some(found.value), found.expansions)
            }
            None => {
                let limits = match spec.horizon {
                    Some(horizon) => searcher.limits.clone().horizon(horizon - step),
                    None => searcher.limits.clone(),
                };
                search.observe_state(state.clone());
                let answer = search.search(&limits, &Bans::default())?;
                (answer.subgoal, answer.calibrated.then_some(answer.value), answer.stats.expansions)
            }
        };
        let seconds = started.elapsed().as_secs_f64();
        if step == 0 {
            played.predicted = predicted;
            played.latency = seconds;
        }
        played.searches += 1;
        played.expansions += expansions;
        played.search_seconds += seconds;
        let Some(subgoal) = subgoal else { return Ok(Played { ending: "no-plan".to_owned(), ..played }) };
        played.subgoals += 1;
        let (outcomes, mut draw) =
            (task.successors(&state, subgoal)?, Pcg64Mcg::seed_from_u64(luck.random()));
        state = outcomes.choose_weighted(&mut draw, |outcome| outcome.1).map_or(state, |it| it.0.clone());
    }
    let status = task.status(&state);
    let ending = if status == Status::Open { "cutoff".to_owned() } else { name(status) };
    Ok(Played { success: status == Status::Goal, ending, ..played })
}
