//! Rehearsals: episodes that the search plays in the model's own picture of the world.
//!
//! Among drawn subgoals no search proves a value, and a careless log shows little of good play. But the skills say what
//! each subgoal brings about, and the log how likely it is to fail. That is enough to practise on.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_engine::{Answer, Bans, Candidate, Domain, Limits, Options, Outcomes, Status, Width};
use subgoal_graph::{Loading, Scene, SceneSearch, Skills, State, SubgoalId, Task};

use super::lesson::Lesson;
use super::targets::{CandidateTargets, Target, Targets};
use crate::model::Outlook;
use crate::network::Frame;
use crate::{Error, Model, Progress, scorer};

/// The width, the batch and the budget of each decision.
const WIDTH: usize = 12;
const BATCH: usize = 2;
const BUDGET: u64 = 24;

/// The most decisions in a rehearsal.
const LONGEST: usize = 40;

/// The rehearsals that run side by side, between two looks at what has been spent.
const WAVE: usize = 32;

/// The share of decisions after which a rehearsal goes on with another candidate, to learn what that is worth.
const STRAYS: f64 = 0.1;

/// How much of a state's target comes from what followed, and not from its own search: λ in TD(λ).
const TRACE: f32 = 0.6;

/// What a target from one step of looking ahead counts, beside one from the search.
const LOOK_AHEAD_WEIGHT: f32 = 0.5;

/// The steps that a subgoal is taken to waste if the simulator refuses it: as many as a move and its undoing.
const REFUSED_DETOUR: f32 = 2.0;

pub(super) type Rehearsed = Vec<(Lesson, Targets)>;

/// Plays from scenes that `start` draws, until about `budget` expansions are spent.
pub(super) fn rehearse(
    skills: &Skills,
    model: &Model,
    start: &(dyn Fn(&mut Pcg64Mcg) -> Scene + Sync),
    budget: u64,
    rng: &mut impl Rng,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Rehearsed, Error> {
    let (mut all, spent) = (Vec::new(), AtomicUsize::new(0));
    while (spent.load(Ordering::Relaxed) as u64) < budget {
        let seeds: Vec<u64> = (0..WAVE.min(budget.div_ceil(BUDGET) as usize)).map(|_| rng.random()).collect();
        let one = |seed| {
            let rng = &mut Pcg64Mcg::seed_from_u64(seed);
            let (decisions, task) = play(skills, model, &start(rng), rng)?;
            let expansions =
                decisions.iter().map(|it| it.answer.stats.expansions as usize).sum::<usize>().max(1);
            let done = spent.fetch_add(expansions, Ordering::Relaxed) + expansions;
            progress(Progress::new("rehearsing", done.min(budget as usize), budget as usize));
            lessons(model, &task, &decisions)
        };
        all.extend(seeds.into_par_iter().map(one).collect::<Result<Vec<_>, Error>>()?.into_iter().flatten());
    }
    Ok(all)
}

struct Decision {
    state: State,
    answer: Answer<SubgoalId>,
    /// How the next scene stood, unless the rehearsal strayed from the answer or had none.
    followed_by: Option<Status>,
}

fn play(
    skills: &Skills,
    model: &Model,
    scene: &Scene,
    rng: &mut Pcg64Mcg,
) -> Result<(Vec<Decision>, Arc<Task>), Error> {
    let options = Options::default().width(Width::Fixed(WIDTH)).batch(BATCH).seed(rng.random()).serial(true);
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

/// The chance that a candidate is achieved before it fails.
fn survival(candidate: &Candidate<SubgoalId>) -> f32 {
    candidate.survival.map_or(1.0, |it| it.achieved / (it.achieved + it.failed).max(f32::MIN_POSITIVE))
}

/// The model's view of one task.
struct Viewer<'a> {
    model: &'a Model,
    task: &'a Task,
    frame: Frame,
}

impl Viewer<'_> {
    fn outlook(&self, state: &State) -> Result<Outlook, Error> {
        Ok(match self.task.status(state) {
            Status::Goal => Outlook { value: 1.0, steps: 0.0 },
            Status::Open => {
                self.model.outlooks(self.model.layout().encode_state(self.task, &self.frame, state).rows)?[0]
            }
            Status::Failed | Status::DeadEnd => Outlook::default(),
        })
    }

    /// The outlook of what a subgoal is expected to lead to. Its steps count that subgoal too.
    fn one_step_on(&self, state: &State, subgoal: SubgoalId) -> Result<Outlook, Error> {
        let (mut value, mut steps) = (0.0, 0.0);
        for (after, probability) in self.task.expected_successors(state, subgoal)? {
            let onward = self.outlook(&after)?;
            value += probability as f32 * onward.value;
            steps += probability as f32 * onward.value * onward.steps;
        }
        Ok(Outlook { value: value.min(1.0), steps: 1.0 + steps / value.max(f32::MIN_POSITIVE) })
    }

    /// What each candidate is worth.
    fn values(&self, Decision { state, answer, .. }: &Decision) -> Result<Vec<CandidateTargets>, Error> {
        let mut candidates = Vec::new();
        for candidate in &answer.candidates {
            // One that the search never looked into has only the model's own guess.
            let value = if candidate.visits > 0 || candidate.lower > 0.0 || candidate.upper == 0.0 {
                Target::of(Some(candidate.value as f32))
            } else {
                let onward = self.one_step_on(state, candidate.subgoal)?.value;
                Target { mean: survival(candidate) * onward, weight: LOOK_AHEAD_WEIGHT }
            };
            candidates.push(CandidateTargets { value, ..CandidateTargets::default() });
        }
        Ok(candidates)
    }

    /// Some subgoals with no controls that the width has cut. One that is mostly useless would otherwise never be seen
    /// where it helps.
    fn cut(&self, state: &State, kept: &[SubgoalId]) -> Vec<SubgoalId> {
        let is_plain =
            |&it: &SubgoalId| self.task.skills().controls(self.task.subgoal_atom(it).symbol).is_empty();
        self.task
            .enabled(state)
            .into_iter()
            .filter(|it| is_plain(it) && !kept.contains(it))
            .take(WIDTH)
            .collect()
    }

    /// On a plateau: how many steps each of `subgoals` wastes and what it is worth, and the fewest steps to go after any.
    /// One that the simulator refuses costs a search only that call, so it is taught as a detour and not as a loss.
    fn detours(
        &self,
        Decision { state, answer, .. }: &Decision,
        subgoals: &[SubgoalId],
    ) -> Result<(Vec<CandidateTargets>, f32), Error> {
        let own = self.outlook(state)?.steps;
        let (mut candidates, mut fewest) = (Vec::new(), None::<f32>);
        for &subgoal in subgoals {
            let onward = self.one_step_on(state, subgoal)?;
            let mut targets = CandidateTargets::default();
            if onward.value == 0.0 {
                targets.detour = Target::of(Some(REFUSED_DETOUR));
            } else {
                let candidate = answer.candidates.iter().find(|it| it.subgoal == subgoal);
                targets.value = Target::of(Some(candidate.map_or(1.0, survival) * onward.value));
                targets.detour = Target::of(Some(onward.steps - own));
                fewest = Some(fewest.map_or(onward.steps, |fewest| fewest.min(onward.steps)));
            }
            candidates.push(targets);
        }
        Ok((candidates, fewest.unwrap_or(own + REFUSED_DETOUR)))
    }
}

fn lessons(model: &Model, task: &Task, decisions: &[Decision]) -> Result<Rehearsed, Error> {
    let (layout, mut lessons) = (model.layout(), Vec::new());
    let viewer = Viewer { model, task, frame: layout.encode_task(task) };
    // The next decision's target, and its steps to the goal.
    let (mut onward, mut steps) = (None, None);
    for decision @ Decision { state, answer, followed_by } in decisions.iter().rev() {
        (onward, steps) = match followed_by {
            Some(Status::Open) => (onward, steps.map(|steps: f32| steps + 1.0)),
            Some(Status::Goal) => (Some(1.0), Some(1.0)),
            Some(Status::Failed | Status::DeadEnd) => (Some(0.0), None),
            None => (None, None),
        };
        let mut value = answer.value as f32;
        if let Some((onward, chosen)) = onward.zip(answer.candidates.first()) {
            value += TRACE * (survival(chosen) * onward - value);
        }
        onward = Some(value);
        if answer.candidates.is_empty() {
            continue;
        }

        let planned = answer.plan_complete.then_some(answer.plan.len() as f32);
        let is_on_plateau = task.district(state).is_some();
        let mut subgoals: Vec<_> = answer.candidates.iter().map(|it| it.subgoal).collect();
        let mut candidates;
        if is_on_plateau {
            // A rehearsal may wander there for ever, so the steps are learned by value iteration too.
            subgoals.extend(viewer.cut(state, &subgoals));
            let fewest;
            (candidates, fewest) = viewer.detours(decision, &subgoals)?;
            steps = planned.or(Some(steps.map_or(fewest, |steps| fewest + TRACE * (steps - fewest))));
        } else {
            candidates = viewer.values(decision)?;
        }
        let mut lesson = Lesson::new(layout, task, &viewer.frame, state, &subgoals);
        if let Some(chosen) = answer.subgoal.filter(|_| answer.value > 0.0) {
            candidates[0].value = Target::of(Some(value));
            candidates[0].chosen = 1.0;
            if !is_on_plateau {
                candidates[0].detour = Target::of(Some(0.0));
            }
            // A sampler that copied a search which has lost its way would narrow itself on useless draws.
            if !is_on_plateau || answer.plan_complete {
                lesson.prefer(layout, task, state, chosen);
            }
        }
        let steps = Target::of(steps.or(planned));
        lessons.push((lesson, Targets { value: Target::of(Some(value)), steps, candidates }));
    }
    Ok(lessons)
}
