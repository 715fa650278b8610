//! Expert iteration: the network learns from episodes that the search plays in the model's own picture of the world.
//!
//! Among drawn subgoals no search proves a value, and a careless log shows little of good play. But the skills say what
//! each subgoal brings about, and the log how likely it is to fail. That is enough to practise on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_engine::{Answer, Bans, Domain, Limits, Options, Outcomes, Status, Strategy, Width};
use subgoal_graph::{Loading, Scene, SceneSearch, Skills, State, SubgoalId, Task};

use super::hindsight::lessons;
use super::lesson::Lesson;
use super::targets::Targets;
use crate::{Error, Model, Progress, scorer};

/// The width, the batch and the budget of each decision.
pub(super) const WIDTH: usize = 12;
const BATCH: usize = 2;
const BUDGET: u64 = 24;

/// The most decisions in an episode.
const LONGEST: usize = 40;

/// The episodes that run side by side, between two looks at what has been spent.
const WAVE: usize = 32;

/// The share of decisions after which an episode goes on with another candidate, to learn what that is worth.
const STRAYS: f64 = 0.1;

pub(super) type Lessons = Vec<(Lesson, Targets)>;

/// Plays from scenes that `start` draws, until about `budget` expansions are spent.
pub(super) fn self_play(
    skills: &Skills,
    model: &Model,
    strategy: Option<Strategy>,
    start: &(dyn Fn(&mut Pcg64Mcg) -> Scene + Sync),
    budget: u64,
    rng: &mut impl Rng,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Lessons, Error> {
    let (mut all, spent) = (Vec::new(), AtomicUsize::new(0));
    while (spent.load(Ordering::Relaxed) as u64) < budget {
        let seeds: Vec<u64> = (0..WAVE.min(budget.div_ceil(BUDGET) as usize)).map(|_| rng.random()).collect();
        let one = |seed| {
            let rng = &mut Pcg64Mcg::seed_from_u64(seed);
            let (decisions, task) = play(skills, model, strategy, &start(rng), rng)?;
            let expansions =
                decisions.iter().map(|it| it.answer.stats.expansions as usize).sum::<usize>().max(1);
            let done = spent.fetch_add(expansions, Ordering::Relaxed) + expansions;
            progress(Progress::new("expert iteration", done.min(budget as usize), budget as usize));
            lessons(model, &task, &decisions)
        };
        all.extend(seeds.into_par_iter().map(one).collect::<Result<Vec<_>, Error>>()?.into_iter().flatten());
    }
    Ok(all)
}

pub(super) struct Decision {
    pub state: State,
    pub answer: Answer<SubgoalId>,
    /// How the next scene stood, unless the episode strayed from the answer or had none.
    pub followed_by: Option<Status>,
}

fn play(
    skills: &Skills,
    model: &Model,
    strategy: Option<Strategy>,
    scene: &Scene,
    rng: &mut Pcg64Mcg,
) -> Result<(Vec<Decision>, Arc<Task>), Error> {
    let options = Options::default()
        .width(Width::Fixed(WIDTH))
        .strategy(strategy)
        .batch(BATCH)
        .seed(rng.random())
        .serial(true);
    let mut search =
        SceneSearch::new(skills.clone(), scene, scorer(Some(model)), options, &Loading::default())?;
    let (task, mut decisions) = (Arc::clone(search.task()), Vec::new());
    while task.status(search.state()) == Status::Open && decisions.len() < LONGEST {
        let state = search.state().clone();
        let answer = search.search(&Limits::unlimited().budget(BUDGET), &Bans::default())?;
        let strays = rng.random_bool(STRAYS);
        let taken = if strays { answer.candidates.choose(rng) } else { answer.candidates.first() };
        let next = taken.map(|it| outcome(&task, &state, it.subgoal, rng)).transpose()?.flatten();
        let followed_by = next.as_ref().filter(|_| !strays).map(|next| task.status(next));
        let is_over = answer.subgoal.is_none();
        decisions.push(Decision { state, answer, followed_by });
        let Some(next) = next.filter(|_| !is_over) else { break };
        search.observe_state(next);
    }
    Ok((decisions, task))
}

/// A draw of what the skills say may come of a subgoal.
fn outcome(
    task: &Task,
    state: &State,
    subgoal: SubgoalId,
    rng: &mut Pcg64Mcg,
) -> Result<Option<State>, Error> {
    Ok(match task.outcomes(state, &subgoal, rng.random()).map_err(subgoal_engine::Error::Domain)? {
        Outcomes::Listed(listed) => listed.choose_weighted(rng, |it| it.1).ok().map(|it| it.0.clone()),
        Outcomes::Certain(next) | Outcomes::Sampled(next) => Some(next),
        _ => None,
    })
}
