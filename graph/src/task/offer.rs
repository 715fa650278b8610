//! The subgoals that a task offers in a state, where some have control values to be drawn.

use std::cell::OnceCell;

use rand::Rng;
use rand::SeedableRng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashSet;
use subgoal_engine::Subgoals;

use super::{SubgoalId, Task};
use crate::controls::{BuiltInSampler, Region, aims};
use crate::limits::DRAWS;
use crate::{Error, Fact, RelaxedPlan, Scene, State};

/// For each subgoal that is asked for, the built-in sampler may repeat itself this often.
const REPEATS: usize = 4;

/// Where nothing at all is found in a state, the built-in sampler starts over this often.
const LAST_TRIES: usize = 16;

/// A draw looks ahead to this many subgoals of the relaxed plan at most.
const MOST_LATER: usize = 64;

/// A skill with its arguments, and how its draws stand.
struct Source<'a> {
    subgoal: SubgoalId,
    built_in: BuiltInSampler<'a>,
    /// Whether the user's sampler has passed it on, or there is none.
    is_built_in: bool,
    has_aims: bool,
    is_spent: bool,
    drawn: usize,
}

/// One request for draws.
struct Drawing<'a> {
    task: &'a Task,
    state: &'a State,
    rng: Pcg64Mcg,
    plan: OnceCell<RelaxedPlan>,
    scene: OnceCell<Scene>,
    seen: FxHashSet<SubgoalId>,
    drawn: Vec<SubgoalId>,
}

impl Task {
    /// Up to `count` applicable subgoals with control values, the likeliest to help first. Finding none proves nothing.
    pub fn draw(&self, state: &State, count: usize, seed: u64) -> Result<Vec<SubgoalId>, Error> {
        let (Subgoals::All(mut offered) | Subgoals::Proposed(mut offered)) =
            self.offer(state, count, &[], seed)?
        else {
            return Ok(Vec::new());
        };
        offered.retain(|&subgoal| !self.control(subgoal).is_empty());
        Ok(offered)
    }

    /// All applicable subgoals that have no controls, and up to `count` that have, none of which is `known`.
    pub(super) fn offer(
        &self,
        state: &State,
        count: usize,
        known: &[SubgoalId],
        seed: u64,
    ) -> Result<Subgoals<SubgoalId>, Error> {
        let mut plain = self.enabled(state);
        if !self.skills().has_controls() {
            return Ok(Subgoals::All(plain));
        }
        let controlled: Vec<_> = plain.extract_if(.., |it| self.subgoal(*it).constraint.is_some()).collect();
        let Some(&first) = controlled.first() else { return Ok(Subgoals::All(plain)) };
        DRAWS.check(count, self.skill_place(first))?;
        let mut drawing = Drawing {
            task: self,
            state,
            rng: Pcg64Mcg::seed_from_u64(seed),
            plan: OnceCell::new(),
            scene: OnceCell::new(),
            seen: known.iter().copied().collect(),
            drawn: Vec::new(),
        };
        drawing.fill(&controlled, count, known)?;
        // An empty offer ends the asking, and with nothing else to do here that would give the state up for bad luck.
        for _ in 0..LAST_TRIES {
            if known.is_empty()
                && plain.is_empty()
                && drawing.drawn.is_empty()
                && !self.skills().has_sampler()
            {
                drawing.fill(&controlled, count, known)?;
            }
        }
        drawing.drawn.extend(plain);
        Ok(Subgoals::Proposed(drawing.drawn))
    }

    /// The built-in sampler for a subgoal with controls, unless its precondition is seen to leave them no values.
    pub(crate) fn built_in_sampler<'a>(
        &'a self,
        state: &'a State,
        subgoal: SubgoalId,
    ) -> Option<BuiltInSampler<'a>> {
        let constraint = self.subgoal(subgoal).constraint.as_ref()?;
        let region = Region::of(&constraint.condition, &self.setting(state, subgoal));
        BuiltInSampler::new(region, constraint.controls, state.numbers())
    }

    /// Whether the built-in sampler finds no control values for a subgoal that lacks nothing else.
    pub(crate) fn seems_blocked(&self, state: &State, subgoal: SubgoalId) -> bool {
        let ground = self.subgoal(subgoal);
        if ground.constraint.is_none() || !ground.precondition.holds(state.bits()) {
            return false;
        }
        let mut rng = Pcg64Mcg::seed_from_u64(subgoal.0.into());
        self.built_in_sampler(state, subgoal)
            .is_none_or(|it| it.unbounded().is_none() && it.find(&mut rng).is_none())
    }

    /// The subgoal that is written as `call` if it is applicable in `state`, or else the same with control values near its own that are. The user's
    /// sampler may know of limits that the precondition does not, so values are never moved where there is one.
    pub fn mend(&self, state: &State, call: &Fact) -> Option<SubgoalId> {
        self.subgoals_named(call).into_iter().find_map(|subgoal| self.nearest_applicable(state, subgoal))
    }

    fn nearest_applicable(&self, state: &State, subgoal: SubgoalId) -> Option<SubgoalId> {
        if self.is_applicable(state, subgoal) {
            return Some(subgoal);
        }
        let (plain, control) = (self.without_control(subgoal), self.control(subgoal));
        if control.is_empty()
            || self.skills().has_sampler()
            || !self.subgoal(plain).precondition.holds(state.bits())
        {
            return None;
        }
        let sampler = self.built_in_sampler(state, plain).filter(|it| it.unbounded().is_none())?;
        Some(self.with_control(plain, &sampler.near(control, &mut Pcg64Mcg::seed_from_u64(0))?))
    }

    /// What to say of a control that the built-in sampler cannot draw.
    pub(crate) fn lacks_bounds(&self, subgoal: SubgoalId, control: usize) -> String {
        let control = &self.skills().controls(self.subgoal_atom(subgoal).symbol)[control];
        let remedy = "give it a lower and an upper one in the precondition, or give a sampler";
        format!("the control `{control}` of {} has no bounds; {remedy}", self.name(subgoal))
    }
}

impl<'a> Drawing<'a> {
    fn plan(&self) -> &RelaxedPlan {
        self.plan.get_or_init(|| self.task.relaxed_plan(self.state).unwrap_or_default())
    }

    /// Those in the relaxed plan come first, and among equals the one with least room, which will be hardest later.
    fn sources(&self, controlled: &[SubgoalId], known: &[SubgoalId]) -> Vec<Source<'a>> {
        let task = self.task;
        let source = |&subgoal: &SubgoalId| {
            Some(Source {
                subgoal,
                built_in: task.built_in_sampler(self.state, subgoal)?,
                is_built_in: !task.skills().has_sampler(),
                has_aims: false,
                is_spent: false,
                drawn: known.iter().filter(|&&it| task.without_control(it) == subgoal).count(),
            })
        };
        let mut sources: Vec<Source> = controlled.iter().filter_map(source).collect();
        if sources.len() > 1 {
            let is_aside = |source: &Source| self.plan().subgoals.binary_search(&source.subgoal).is_err();
            sources.sort_by(|a, b| {
                is_aside(a).cmp(&is_aside(b)).then(a.built_in.room().total_cmp(&b.built_in.room()))
            });
        }
        sources
    }

    fn fill(&mut self, controlled: &[SubgoalId], count: usize, known: &[SubgoalId]) -> Result<(), Error> {
        let mut sources = self.sources(controlled, known);
        while self.drawn.len() < count && !sources.is_empty() {
            let shares = self.shares(sources.len(), count - self.drawn.len(), known.len() + self.drawn.len());
            for (source, share) in sources.iter_mut().zip(shares).filter(|(_, share)| *share > 0) {
                let before = self.drawn.len();
                if !source.is_built_in {
                    self.ask_user(source, share)?;
                }
                if source.is_built_in {
                    self.draw_built_in(source, share)?;
                }
                source.is_spent = self.drawn.len() - before < share;
            }
            sources.retain(|source| !source.is_spent);
        }
        Ok(())
    }

    /// How many of `count` draws each source gets. The first draws of a state go mostly to the first sources, and the
    /// more `earlier` ones it has had, the more evenly they fall.
    fn shares(&mut self, sources: usize, count: usize, earlier: usize) -> Vec<usize> {
        let mut shares = vec![0; sources];
        let sure = usize::from(earlier == 0);
        shares[0] = sure;
        let steepness = if earlier + count <= 2 * sources { 2.0 } else { 1.0 };
        if let Ok(ranks) = WeightedIndex::new((1..=sources).map(|rank| (rank as f64).powf(-steepness))) {
            ranks.sample_iter(&mut self.rng).take(count - sure).for_each(|rank| shares[rank] += 1);
        }
        shares
    }

    /// Keeps a draw that is new and passes the precondition, and returns whether it did.
    fn keep(&mut self, source: &mut Source, control: &[f64]) -> bool {
        let subgoal = self.task.with_control(source.subgoal, control);
        let is_kept = self.task.is_applicable(self.state, subgoal) && self.seen.insert(subgoal);
        if is_kept {
            self.drawn.push(subgoal);
            source.drawn += 1;
        }
        is_kept
    }

    fn draw_built_in(&mut self, source: &mut Source<'a>, count: usize) -> Result<(), Error> {
        let (task, ground) = (self.task, &*self.task.ground);
        if let Some(control) = source.built_in.unbounded() {
            return Err(task.skill_place(source.subgoal).error(task.lacks_bounds(source.subgoal, control)));
        }
        if !std::mem::replace(&mut source.has_aims, true) {
            let mut rng = Pcg64Mcg::seed_from_u64(self.rng.random());
            let later = || {
                let others = self.plan().subgoals.iter().filter(|&&it| it != source.subgoal);
                others.take(MOST_LATER).map(|&it| task.subgoal(it)).collect()
            };
            let setting = task.setting(self.state, source.subgoal);
            source.built_in.set_aims(aims(ground, task.subgoal(source.subgoal), &setting, &later, &mut rng));
        }
        let (wanted, mut misses) = (self.drawn.len() + count, 0);
        for _ in 0..count * (1 + REPEATS) {
            match source.built_in.draw(source.drawn == 0, &mut self.rng) {
                Some(control) => drop(self.keep(source, &control)),
                None => misses += 1,
            }
            if self.drawn.len() == wanted || misses > 1 + source.drawn {
                break;
            }
        }
        Ok(())
    }

    /// Asks again for as many rows as were dropped, a few times.
    fn ask_user(&mut self, source: &mut Source, count: usize) -> Result<(), Error> {
        let task = self.task;
        let Some(sampler) = task.skills().sampler() else { return Ok(()) };
        let call = task.call(source.subgoal);
        let controls = task.subgoal(source.subgoal).constraint.as_ref().map_or(0, |it| it.controls);
        let failed = |cause: String| Error::Callback {
            callback: "sampler",
            subgoal: call.to_string(),
            cause: cause.into(),
        };
        let wanted = self.drawn.len() + count;
        for _ in 0..REPEATS {
            let (scene, seed) =
                (self.scene.get_or_init(|| task.scene(self.state)), u64::from(self.rng.random::<u32>()));
            let rows = sampler.sample(scene, &call, count, seed).map_err(|cause| Error::Callback {
                callback: "sampler",
                subgoal: call.to_string(),
                cause,
            })?;
            let Some(rows) = rows else {
                source.is_built_in = true;
                break;
            };
            for row in &rows {
                if row.len() != controls {
                    return Err(failed(format!(
                        "a row has {} values, but the skill has {controls} controls",
                        row.len()
                    )));
                }
                if let Some(value) = row.iter().find(|value| !value.is_finite()) {
                    return Err(failed(format!("it gave {value}, which is not a finite number")));
                }
                if self.drawn.len() < wanted {
                    self.keep(source, row);
                }
            }
            if self.drawn.len() == wanted || rows.len() < count {
                break;
            }
        }
        Ok(())
    }
}
