//! The subgoals that a task offers in a state, where some have control values to be drawn.

use std::cell::OnceCell;

use rand::Rng;
use rand::SeedableRng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashSet;
use subgoal_engine::{Ask, Subgoals};

use super::{SubgoalId, Task};
use crate::controls::{BuiltInSampler, Region, Uninformed, aims};
use crate::limits::DRAWS;
use crate::{Error, LearnedSampler, Proposal, RelaxedPlan, Scene, State};

/// For each subgoal that is asked for, the built-in sampler may repeat itself this often.
const REPEATS: usize = 4;

/// Where nothing at all is found in a state, the built-in sampler starts over this often. With a learned one it does so once,
/// since a search by a model meets far more dead ends than it can afford to make sure of.
const LAST_TRIES: usize = 16;

/// A draw looks ahead to this many subgoals of the relaxed plan at most.
const MOST_LATER: usize = 64;

/// Beside a learned sampler, this share of the draws is still the built-in one's.
const UNINFORMED: f64 = 0.1;

/// A skill with its arguments, and how its draws stand.
struct Source<'a> {
    subgoal: SubgoalId,
    built_in: BuiltInSampler<'a>,
    proposal: Option<Proposal>,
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
    learned_sampler: Option<&'a dyn LearnedSampler>,
    /// Whether the state has had no draw before these.
    is_first: bool,
    rng: Pcg64Mcg,
    plan: OnceCell<RelaxedPlan>,
    scene: OnceCell<Scene>,
    seen: FxHashSet<SubgoalId>,
    drawn: Vec<SubgoalId>,
}

impl Task {
    /// Up to `count` applicable subgoals with control values, the likeliest to help first. Finding none proves nothing.
    pub fn draw(&self, state: &State, count: usize, seed: u64) -> Result<Vec<SubgoalId>, Error> {
        self.draw_with(state, count, seed, None)
    }

    /// The same as someone might draw who knows nothing of the risks. Unlike [`draw`](Self::draw), it favours no
    /// subgoal and leaves gaps of many sizes, so a log of such draws shows how large a gap must be.
    pub fn draw_loosely(&self, state: &State, count: usize, seed: u64) -> Result<Vec<SubgoalId>, Error> {
        // The first draw of a state is always the same.
        Ok(self.draw_with(state, count + 1, seed, Some(&Uninformed))?.into_iter().rev().take(count).collect())
    }

    /// The same from the proposals of a learned sampler, if there is one.
    pub fn draw_with(
        &self,
        state: &State,
        count: usize,
        seed: u64,
        learned_sampler: Option<&dyn LearnedSampler>,
    ) -> Result<Vec<SubgoalId>, Error> {
        let (Subgoals::All(mut offered) | Subgoals::Proposed(mut offered)) =
            self.offer(state, count, &[], seed, learned_sampler)?
        else {
            return Ok(Vec::new());
        };
        offered.retain(|&subgoal| !self.control(subgoal).is_empty());
        Ok(offered)
    }

    /// [`SubgoalId::STOP`], if that may win in `state`.
    pub fn stop(&self, state: &State) -> Result<Option<SubgoalId>, Error> {
        Ok((state.is_unsure() && self.goal_chance(state)? > 0.0).then_some(SubgoalId::STOP))
    }

    /// The offer that a search asks for.
    pub(crate) fn answer(
        &self,
        state: &State,
        ask: Ask<SubgoalId>,
        learned_sampler: Option<&dyn LearnedSampler>,
    ) -> Result<Subgoals<SubgoalId>, Error> {
        let mut offer = self.offer(state, ask.count, ask.known, ask.seed, learned_sampler)?;
        if let Subgoals::All(listed) | Subgoals::Proposed(listed) | Subgoals::Partial(listed) = &mut offer {
            listed.extend(self.stop(state)?);
        }
        if let Subgoals::Proposed(proposed) = &mut offer {
            proposed.extend(
                ask.planned
                    .filter(|&&planned| planned != SubgoalId::STOP && self.is_applicable(state, planned)),
            );
        }
        Ok(offer)
    }

    /// All applicable subgoals that have no controls, and up to `count` that have, none of which is `known`.
    fn offer(
        &self,
        state: &State,
        count: usize,
        known: &[SubgoalId],
        seed: u64,
        learned_sampler: Option<&dyn LearnedSampler>,
    ) -> Result<Subgoals<SubgoalId>, Error> {
        if self.is_doubtful_dead_end(state) {
            return Ok(Subgoals::Partial(Vec::new()));
        }
        let mut plain = self.enabled(state);
        let listed = if self.is_partial() { Subgoals::Partial } else { Subgoals::All };
        if !self.skills().has_controls() {
            return Ok(listed(plain));
        }
        let controlled: Vec<_> = plain.extract_if(.., |it| self.subgoal(*it).constraint.is_some()).collect();
        let Some(&first) = controlled.first() else { return Ok(listed(plain)) };
        DRAWS.check(count, self.skill_place(first))?;
        let mut drawing = Drawing {
            task: self,
            state,
            learned_sampler,
            is_first: known.is_empty(),
            rng: Pcg64Mcg::seed_from_u64(seed),
            plan: OnceCell::new(),
            scene: OnceCell::new(),
            seen: known.iter().copied().collect(),
            drawn: Vec::new(),
        };
        drawing.fill(&controlled, count, known)?;
        // An empty offer ends the asking, and with nothing else to do here that would give the state up for bad luck.
        for _ in 0..if learned_sampler.is_some() { 1 } else { LAST_TRIES } {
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
        self.lacks_room(state, subgoal, |_| None)
    }

    /// Whether a subgoal that lacks nothing else has no control values. That is exact where its precondition keeps each
    /// control clear of boxes. Elsewhere it is whether the built-in sampler finds none.
    pub fn is_blocked(&self, state: &State, subgoal: SubgoalId) -> bool {
        self.lacks_room(state, subgoal, |sampler| sampler.has_room())
    }

    fn lacks_room(
        &self,
        state: &State,
        subgoal: SubgoalId,
        known: fn(&BuiltInSampler) -> Option<bool>,
    ) -> bool {
        let ground = self.subgoal(subgoal);
        if ground.constraint.is_none() || !ground.precondition.holds(state.bits()) {
            return false;
        }
        let Some(sampler) = self.built_in_sampler(state, subgoal) else { return true };
        let finds = || sampler.find(&mut Pcg64Mcg::seed_from_u64(subgoal.0.into())).is_some();
        sampler.unbounded().is_none() && !known(&sampler).unwrap_or_else(finds)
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

    /// With proposals, the heaviest comes first. Otherwise those in the relaxed plan do, and among equals the one with
    /// least room, which will be hardest later.
    fn sources(&self, controlled: &[SubgoalId], known: &[SubgoalId]) -> Result<Vec<Source<'a>>, Error> {
        let task = self.task;
        let source = |&subgoal: &SubgoalId| {
            Some(Source {
                subgoal,
                built_in: task.built_in_sampler(self.state, subgoal)?,
                proposal: None,
                is_built_in: !task.skills().has_sampler(),
                has_aims: false,
                is_spent: false,
                drawn: known.iter().filter(|&&it| task.without_control(it) == subgoal).count(),
            })
        };
        let mut sources: Vec<Source> = controlled.iter().filter_map(source).collect();
        sources.retain(|source| source.built_in.has_room() != Some(false));
        if let Some((learned_sampler, first)) = self.learned_sampler.zip(sources.first()) {
            let subgoals: Vec<_> = sources.iter().map(|source| source.subgoal).collect();
            let proposals = learned_sampler.propose(task, self.state, &subgoals).map_err(|cause| {
                Error::Callback { callback: "learned sampler", subgoal: task.name(first.subgoal), cause }
            })?;
            sources.iter_mut().zip(proposals).for_each(|(source, proposal)| source.proposal = Some(proposal));
            let weight = |source: &Source| source.proposal.as_ref().map_or(0.0, |proposal| proposal.weight);
            sources.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        } else if sources.len() > 1 {
            let is_aside = |source: &Source| self.plan().subgoals.binary_search(&source.subgoal).is_err();
            sources.sort_by(|a, b| {
                is_aside(a).cmp(&is_aside(b)).then(a.built_in.room().total_cmp(&b.built_in.room()))
            });
        }
        Ok(sources)
    }

    fn fill(&mut self, controlled: &[SubgoalId], count: usize, known: &[SubgoalId]) -> Result<(), Error> {
        let mut sources = self.sources(controlled, known)?;
        while self.drawn.len() < count && !sources.is_empty() {
            let shares = self.shares(&sources, count - self.drawn.len(), known.len() + self.drawn.len());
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
    fn shares(&mut self, sources: &[Source], count: usize, earlier: usize) -> Vec<usize> {
        let mut shares = vec![0; sources.len()];
        let sure = usize::from(earlier == 0);
        shares[0] = sure;
        let steepness = if earlier + count <= 2 * sources.len() { 2.0 } else { 1.0 };
        let weight = |(source, rank): (&Source, u32)| match &source.proposal {
            Some(proposal) => proposal.weight.max(f64::MIN_POSITIVE),
            None => f64::from(rank).powf(-steepness),
        };
        if let Ok(ranks) = WeightedIndex::new(sources.iter().zip(1..).map(weight)) {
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

    /// Gives the source its aims, unless it has them.
    fn aim(&mut self, source: &mut Source<'a>) {
        if std::mem::replace(&mut source.has_aims, true) {
            return;
        }
        let (task, mut rng) = (self.task, Pcg64Mcg::seed_from_u64(self.rng.random()));
        let later = || {
            let others = self.plan().subgoals.iter().filter(|&&it| it != source.subgoal);
            others.take(MOST_LATER).map(|&it| task.subgoal(it)).collect()
        };
        let setting = task.setting(self.state, source.subgoal);
        source.built_in.set_aims(aims(
            &task.ground,
            task.subgoal(source.subgoal),
            &setting,
            &later,
            &mut rng,
        ));
    }

    fn draw_built_in(&mut self, source: &mut Source<'a>, count: usize) -> Result<(), Error> {
        let task = self.task;
        if let Some(control) = source.built_in.unbounded() {
            return Err(task.skill_place(source.subgoal).error(task.lacks_bounds(source.subgoal, control)));
        }
        let (wanted, mut misses, mut repeats) = (self.drawn.len() + count, 0, 0);
        for _ in 0..count * (1 + REPEATS) {
            let is_mode = self.is_first && self.drawn.is_empty() && misses == 0;
            let point = match &source.proposal {
                Some(proposal) if is_mode || !self.rng.random_bool(UNINFORMED) => {
                    source.built_in.follow(proposal, is_mode, &mut self.rng)
                }
                _ => {
                    self.aim(source);
                    source.built_in.draw(source.drawn == 0, &mut self.rng)
                }
            };
            match point {
                Some(mut control) => {
                    task.leave_room(
                        self.state,
                        source.subgoal,
                        &source.built_in,
                        source.drawn + misses + repeats,
                        &mut control,
                    );
                    repeats += usize::from(!self.keep(source, &control));
                }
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
