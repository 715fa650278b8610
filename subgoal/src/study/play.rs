//! Plays the episodes of one cell.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_policies::{Allowed, Bans, Finder, Plan, ScenePlanner};

use super::cell::Cell;
use super::mean_backups::MeanBackups;
use super::random_plans::RandomPlans;
use super::spec::{Spec, TaskSpec};
use super::subject::{Stage, Subject};
use super::variant::Method;
use crate::results::{ending_name, kind_of};
use crate::{Collecting, Config, Domain, Error, Forecaster, Outcome, SceneSearch, Status, Task, Trial};

/// The settings of `config`, as the baselines take them.
fn baseline(config: &Config) -> MeanBackups {
    MeanBackups {
        width: config.options().most_kept(),
        ranking: config.propose.ranking(),
        batch: config.batch(),
        budget: config.budget.unwrap_or(u64::MAX),
        time: config.time.map_or(Duration::MAX, Duration::from_secs_f64),
        seed: config.seed,
    }
}

/// What finds the plans in one episode of `trial`, unless its agent does.
fn finder(method: Method, trial: &Trial, episode: usize) -> Option<Finder> {
    let (baseline, scorer) = (baseline(trial.config()), trial.config().scorer());
    match method {
        Method::MeanBackups => Some(Box::new(move |task: &Arc<Task>, allowed: Allowed| {
            let found =
                baseline.search(task, task.start(), &mut *scorer.evaluator(Arc::clone(task))?, allowed)?;
            Ok(Plan::new(found.value, found.way).with_expansions(found.expansions))
        })),
        Method::RandomPlans => {
            let mut plans =
                RandomPlans::new(scorer, baseline.budget, baseline.time, trial.case(episode).agent_seed());
            Some(Box::new(move |task: &Arc<Task>, allowed: Allowed| plans.search(task, allowed)))
        }
        Method::Bellman | Method::Greedy | Method::Prior | Method::Rule => None,
    }
}

/// `tick` is called as each episode starts.
pub(super) fn cell(
    spec: &Spec,
    cell: &Cell,
    subject: &Subject,
    tick: &dyn Fn(),
) -> Result<Vec<Outcome>, Error> {
    let (episodes, method) =
        ((0..spec.episodes.get()).inspect(|_| tick()), spec.variants[cell.variant].method());
    match &subject.stage {
        Stage::Files(task, config) => {
            let mut config = config.clone();
            cell.configure(spec, task.skills().has_controls(), &mut config);
            let luck = |episode| Pcg64Mcg::seed_from_u64(cell.seed.rotate_left(32) ^ episode as u64);
            episodes
                .map(|episode| sample(task, &spec.tasks[cell.task], &config, method, luck(episode)))
                .collect()
        }
        Stage::World(world) => {
            let trial = world.calibrated()?.seed(cell.seed);
            let mut trial =
                trial.with(|config| cell.configure(spec, trial.agent().skills().has_controls(), config))?;
            if method == Method::Rule {
                trial = trial.by_rule();
            }
            let checks_plan = spec.tasks[cell.task].faithfulness == Some(true);
            // A baseline's predictions are not the agent's, so it learns only from its own episodes.
            let mut forecaster = if finder(method, &trial, 0).is_some() {
                Forecaster::default()
            } else {
                trial.forecaster()?
            };
            let play = |episode| {
                let adapt =
                    |planner| finder(method, &trial, episode).into_iter().fold(planner, ScenePlanner::finder);
                let mut outcome = trial.outcome(&trial.case(episode), checks_plan, adapt)?;
                forecaster.restate(&mut outcome);
                Ok(outcome)
            };
            episodes.map(play).collect()
        }
    }
}

/// One episode of a task that states its own outcomes. Each step draws the same luck, whatever is chosen.
fn sample(
    task: &Arc<Task>,
    spec: &TaskSpec,
    config: &Config,
    method: Method,
    mut luck: Pcg64Mcg,
) -> Result<Outcome, Error> {
    let seed = luck.random();
    let mut search = SceneSearch::of_task(Arc::clone(task), config.scorer(), config.options().seed(seed))?;
    let mut rival = None;
    if method == Method::MeanBackups {
        let evaluator =
            config.scorer().evaluator(Arc::clone(task)).map_err(subgoal_engine::Error::Evaluator)?;
        rival = Some((MeanBackups { seed, ..baseline(config) }, evaluator));
    }
    let (mut state, mut played) = (task.start().clone(), Outcome::default());
    for step in
        0..spec.max_steps.unwrap_or(Collecting::MAX_STEPS as u32).min(spec.horizon.unwrap_or(u32::MAX))
    {
        if task.status(&state) != Status::Open {
            break;
        }
        let started = Instant::now();
        let (subgoal, predicted, expansions) = match &mut rival {
            Some((baseline, evaluator)) => {
                let found = baseline.search(task, &state, &mut **evaluator, &|_, _| true)?;
                (
                    found.way.first().map(|step| step.0),
                    config.model.is_some().then_some(found.value),
                    found.expansions,
                )
            }
            None => {
                let limits = match spec.horizon {
                    Some(horizon) => config.limits().horizon(horizon - step),
                    None => config.limits(),
                };
                search.observe_state(state.clone());
                let answer = search.search(&limits, &Bans::default())?;
                // A network's guesses count too, or only the searches that went well would be scored.
                let is_scored = answer.calibrated || config.model.is_some();
                (answer.subgoal, is_scored.then_some(answer.value), answer.stats.expansions)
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
        played.subgoals += usize::from(subgoal.is_some());
        let Some(subgoal) = subgoal.or(task.stop(&state)?) else {
            search.observe_state(state);
            let cause = search.cause(None)?.map(|cause| kind_of(&cause, None));
            return Ok(Outcome { ending: "no-plan".to_owned(), cause, ..played });
        };
        let (outcomes, mut draw) =
            (task.successors(&state, subgoal)?, Pcg64Mcg::seed_from_u64(luck.random()));
        let Ok((after, probability)) = outcomes.choose_weighted(&mut draw, |outcome| outcome.1) else {
            continue;
        };
        if matches!(task.status(after), Status::Failed | Status::DeadEnd) {
            let cause = task.cause_of_loss(&state, subgoal, after, *probability);
            played.cause = Some(kind_of(&cause, Some(&task.name(subgoal))));
        }
        state = after.clone();
    }
    let status = task.status(&state);
    let ending = if status == Status::Open { "cutoff".to_owned() } else { ending_name(status) };
    Ok(Outcome { success: status == Status::Goal, ending, ..played })
}
