mod believe;
mod call;
mod change;
mod deviate;
mod dropped;
mod likeness;
mod load;
mod locate;
mod loosen;
mod mend;
mod offer;
mod quantities;
mod shorten;
mod simulate;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use subgoal_engine::{Ask, Attempt, BoxError, Domain, Outcomes, Simulated, Status, Subgoals, UpperBound};

pub use call::Call;
pub use change::Change;
pub use likeness::TOLERANCE;
pub(crate) use locate::Located;
pub(crate) use loosen::Way;

use crate::bound::{Bound, Point};
use crate::condition::{Condition, Literal, Setting};
use crate::controls::{Cells, Draws};
use crate::expression::Real;
use crate::ground::{Frame, Ground, Subgoal, Tuple};
use crate::relax::Relaxation;
use crate::state::Bits;
use crate::{Error, Fact, Numbers, Place, RelaxedPlan, Scene, Skills, State, Warning};

/// A skill with its arguments and any control values. It means something only to the task that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubgoalId(pub(crate) u32);

/// A fact or a subgoal by number, for evaluators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Atom<'a> {
    /// The predicate's or the skill's place in the [`Signature`](crate::Signature).
    pub symbol: usize,
    /// The objects, each below [`Task::object_count`].
    pub arguments: &'a [u32],
}

impl<'a> Atom<'a> {
    #[inline]
    fn new(tuple: &'a Tuple) -> Self {
        Self { symbol: tuple[0] as usize, arguments: &tuple[1..] }
    }
}

/// Skills grounded in a scene: the domain that a search runs on.
pub struct Task {
    pub(crate) frame: Frame,
    pub(crate) ground: Arc<Ground>,
    pub(crate) relaxation: Arc<Relaxation>,
    /// The one whose plans take precautions. In a task that states no risk it is the same.
    pub(crate) careful: Arc<Relaxation>,
    pub(crate) bound: Arc<Bound>,
    /// For each fact, the subgoals to test when it holds. The last list is tested in every state.
    triggers: Arc<[Vec<u32>]>,
    /// The subgoals with control values. They are numbered after the ground ones.
    draws: Arc<Draws>,
    /// Only a task with controls has them.
    cells: Option<Arc<Cells>>,
    scene: Scene,
    start: State,
    keeps_all_facts: bool,
    ground_digest: u64,
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Task({}, {} subgoals)", self.skills().name(), self.ground.subgoals.len())
    }
}

impl Task {
    /// The skills.
    pub fn skills(&self) -> &Skills {
        &self.frame.skills
    }

    /// The likely slips in the skills and the scene.
    pub fn warnings(&self) -> &[Warning] {
        &self.frame.warnings
    }

    /// Whether the task was loaded with [`Loading::keep_all_facts`](crate::Loading::keep_all_facts).
    pub fn keeps_all_facts(&self) -> bool {
        self.keeps_all_facts
    }

    /// Whether its subgoals take only some of the scene's objects, by [`Loading::focus`](crate::Loading::focus). Its
    /// objects, atoms and attributes are then those in focus. Its scenes and facts are still whole.
    pub fn is_focused(&self) -> bool {
        self.frame.focus.is_some()
    }

    /// Whether no subgoal in focus leads on from `state`, though others may.
    fn is_beyond_focus(&self, state: &State) -> bool {
        state.status() == Status::DeadEnd && self.is_focused()
    }

    /// Whether there may be ways that its subgoals cannot make: with objects out of focus, or with durative skills that
    /// overlap. The lack of a plan then proves nothing.
    fn is_partial(&self) -> bool {
        self.is_focused() || !self.skills().parts.onsets.is_empty()
    }

    /// Whether `state` is a dead end for its subgoals, though not for certain.
    fn is_doubtful_dead_end(&self, state: &State) -> bool {
        state.status() == Status::DeadEnd && self.is_partial()
    }

    /// Whether its subgoals have costs: by the scene's `:metric`, or with none by their durations or `total-cost`.
    pub fn has_costs(&self) -> bool {
        self.ground.has_costs
    }

    fn cost_in(&self, setting: &Setting, subgoal: SubgoalId) -> Option<f64> {
        self.ground.costs.get(&self.subgoal(subgoal).call).map(|cost| cost.in_setting(setting))
    }

    /// The most that can still be gained by the metric. The search's costs are higher than the metric's by this much.
    pub(crate) fn potential(&self, state: &State) -> f64 {
        if state.status() == Status::Open { self.ground.potential.at(state.bits()) } else { 0.0 }
    }

    /// How long a subgoal takes in `state`, if any skill is durative. One of another skill then takes no time.
    pub(crate) fn duration(&self, state: &State, subgoal: SubgoalId) -> Option<f64> {
        let duration = self.ground.durations.get(&self.subgoal(subgoal).call);
        let duration = duration.map_or(0.0, |duration| duration.in_setting(&self.setting(state, subgoal)));
        (!self.skills().parts.onsets.is_empty()).then_some(duration)
    }

    /// The scene that the task was grounded in.
    pub fn start_scene(&self) -> &Scene {
        &self.scene
    }

    /// The state of that scene.
    pub fn start(&self) -> &State {
        &self.start
    }

    pub(crate) fn cells(&self) -> Option<&Cells> {
        self.cells.as_deref()
    }

    /// The state with these bits, which include the derived facts and the comparisons.
    fn settle(&self, mut bits: Bits, numbers: Vec<Real>, parent: Option<&State>) -> State {
        let parent = parent.filter(|parent| parent.status() == Status::Open).map(State::bits);
        let status = if !self.ground.always.holds(&bits) {
            Status::Failed
        } else if self.ground.goal.holds(&bits) {
            Status::Goal
        } else if self.relaxation.reduce(&mut bits, parent) {
            Status::Open
        } else {
            Status::DeadEnd
        };
        State::new(bits, numbers, status)
    }

    /// The state in which an effect has left these basic facts and numbers. An overflow is a failure.
    fn settle_after(&self, before: &State, (mut bits, numbers): (Bits, Vec<Real>)) -> State {
        if bits == *before.bits() && numbers == before.numbers() {
            return before.clone();
        }
        self.ground.complete(&mut bits, &numbers, Some(before.numbers()));
        if numbers.iter().any(|number| number.get().is_infinite()) {
            return State::new(bits, before.numbers().to_vec(), Status::Failed);
        }
        self.settle(bits, numbers, Some(before))
    }

    /// `state` less the facts that no skill, goal or constraint can read again. Unless the task keeps all facts, its
    /// states are like this already.
    pub fn essentials(&self, state: &State) -> State {
        let has_all = self.keeps_all_facts && !self.has_beliefs() || self.is_focused();
        if !has_all || state.status() != Status::Open || self.ground.is_simulated {
            return state.clone();
        }
        let mut bits = state.bits().clone();
        self.relaxation.strip(&mut bits);
        State::new(bits, state.numbers().to_vec(), Status::Open)
    }

    pub(crate) fn fact(&self, number: u32) -> Fact {
        self.frame.describe_fact(&self.ground.facts.list[number as usize])
    }

    /// The facts that hold in `bits`, derived ones included.
    fn holding<'a>(&'a self, bits: &'a Bits) -> impl Iterator<Item = u32> + 'a {
        bits.ones().take_while(|&fact| fact < self.ground.numeric.first_bit)
    }

    /// The changeable facts that hold in `state`, less those that are hidden and any that were dropped as no longer mattering.
    pub fn facts(&self, state: &State) -> Vec<Fact> {
        if let Some(scene) = state.kept_scene() {
            return scene.facts().filter(|fact| self.skills().changes(&fact.predicate)).cloned().collect();
        }
        let is_changed = |fact: u32| self.skills().is_fluent(self.ground.facts.list[fact as usize][0]);
        let own =
            self.holding(state.bits()).filter(|&it| self.ground.is_basic(it) && self.is_plain(state, it));
        let own = own.filter(|&fact| is_changed(fact)).map(|fact| self.fact(fact));
        own.chain(self.frame.frozen().map(|fact| self.frame.describe_fact(fact))).collect()
    }

    /// The facts that rules derive, and those that some subgoal may add or remove under no further condition.
    pub fn attainable_facts(&self) -> Vec<Fact> {
        let mut facts = BTreeSet::from_iter(self.ground.rules.heads().iter().copied());
        let mut effects: Vec<_> = self.ground.subgoals.iter().map(|subgoal| &subgoal.effect).collect();
        while let Some(effect) = effects.pop() {
            facts.extend(effect.literals.iter().map(|literal| literal.fact()));
            effects.extend(effect.chances.iter().flatten().map(|(_, effect)| effect));
        }
        facts.into_iter().map(|fact| self.fact(fact)).collect()
    }

    /// The facts that rules derive in `state`.
    pub fn derived_facts(&self, state: &State) -> Vec<Fact> {
        let heads = self.ground.rules.heads().iter();
        heads
            .filter(|&&fact| state.bits().get(fact) && self.is_plain(state, fact))
            .map(|&fact| self.fact(fact))
            .collect()
    }

    /// The numbers of `state`: those that a skill changes and something reads, less any that are undefined.
    pub fn numbers(&self, state: &State) -> Numbers {
        let terms = self.ground.numeric.numbers.list.iter().zip(state.numbers());
        let defined = terms.filter(|(_, number)| !number.get().is_nan());
        defined.map(|(term, number)| (self.frame.describe_number(term), number.get())).collect()
    }

    /// The scene graph of `state`, with its derived facts.
    pub fn scene(&self, state: &State) -> Scene {
        let mut scene = match state.kept_scene() {
            Some(kept) => kept.clone(),
            None => self.scene.with_facts(self.skills(), self.facts(state)).with_numbers(self.numbers(state)),
        };
        if self.has_beliefs() {
            scene.doubts = self.named_doubts(&self.belief(state));
        }
        scene.facts.extend(self.derived_facts(state).into_iter().map(|fact| (fact, 0)));
        scene
    }

    fn draw_number(&self, subgoal: SubgoalId) -> Option<u32> {
        subgoal.0.checked_sub(self.ground.subgoals.len() as u32).filter(|_| subgoal != SubgoalId::STOP)
    }

    /// The same skill and arguments with no control values, as a [`RelaxedPlan`] has it.
    #[inline]
    pub fn without_control(&self, subgoal: SubgoalId) -> SubgoalId {
        self.draw_number(subgoal).map_or(subgoal, |number| SubgoalId(self.draws.get(number).subgoal))
    }

    /// The subgoal's control values.
    #[inline]
    pub fn control(&self, subgoal: SubgoalId) -> &[f64] {
        self.draw_number(subgoal).map_or(&[], |number| &self.draws.get(number).control)
    }

    fn with_control(&self, subgoal: SubgoalId, control: &[f64]) -> SubgoalId {
        SubgoalId(self.ground.subgoals.len() as u32 + self.draws.add(subgoal.0, control))
    }

    #[inline]
    pub(crate) fn subgoal(&self, id: SubgoalId) -> &Subgoal {
        &self.ground.subgoals[self.without_control(id).0 as usize]
    }

    fn setting<'a>(&'a self, state: &'a State, subgoal: SubgoalId) -> Setting<'a> {
        self.ground.setting(state.bits(), state.numbers(), self.control(subgoal))
    }

    /// The subgoal as PDDL writes it, such as `(pick can table)` or `(place box bin 0.25 0.1)`.
    pub fn name(&self, subgoal: SubgoalId) -> String {
        self.call(subgoal).to_string()
    }

    /// The subgoal's skill and arguments by name. Any control values follow the arguments.
    pub fn call(&self, subgoal: SubgoalId) -> Fact {
        if subgoal == SubgoalId::STOP {
            return Fact::new("stop", []);
        }
        let tuple = &self.subgoal(subgoal).call;
        let arguments =
            tuple[1..].iter().map(|&object| self.object_name(object as usize).to_owned()).collect();
        let mut call =
            Fact { predicate: self.skills().parts.skills[tuple[0] as usize].name.clone(), arguments };
        call.arguments.extend(self.control(subgoal).iter().map(f64::to_string));
        call
    }

    /// The subgoals whose preconditions hold in `state` as far as they read no control, in order. They have no control
    /// values. In a belief it is enough that they may hold.
    pub fn enabled(&self, state: &State) -> Vec<SubgoalId> {
        let Some(doubts) = state.doubts() else { return self.enabled_in(state.bits()) };
        let (setting, all) =
            (self.ground.setting(state.bits(), &[], &[]), self.ground.subgoals.iter().zip(0..));
        all.filter(|(it, _)| it.precondition.may_hold(&setting, &doubts.unsure))
            .map(|it| SubgoalId(it.1))
            .collect()
    }

    fn enabled_in(&self, bits: &Bits) -> Vec<SubgoalId> {
        let lists = self.holding(bits).map(|fact| &self.triggers[fact as usize]).chain(self.triggers.last());
        let holds = |&&subgoal: &&u32| self.ground.subgoals[subgoal as usize].precondition.holds(bits);
        let mut enabled: Vec<_> = lists.flatten().filter(holds).map(|&subgoal| SubgoalId(subgoal)).collect();
        enabled.sort_unstable();
        enabled
    }

    /// The subgoals with no controls whose preconditions hold in `state`, in the order of their numbers.
    /// [`draw`](Self::draw) gives those with controls.
    pub fn applicable(&self, state: &State) -> Vec<SubgoalId> {
        let mut applicable = self.enabled(state);
        applicable.retain(|&subgoal| self.subgoal(subgoal).constraint.is_none());
        applicable
    }

    /// Whether the subgoal's precondition holds in `state`, with its control values.
    pub fn is_applicable(&self, state: &State, subgoal: SubgoalId) -> bool {
        let (Subgoal { precondition, constraint, .. }, setting) =
            (self.subgoal(subgoal), self.setting(state, subgoal));
        let holds = |condition: &Condition| match state.doubts() {
            Some(doubts) => condition.may_hold(&setting, &doubts.unsure),
            None => condition.holds_in(&setting),
        };
        holds(precondition)
            && constraint
                .as_ref()
                .is_none_or(|it| it.controls == setting.controls.len() && holds(&it.condition))
    }

    pub(crate) fn skill_place(&self, subgoal: SubgoalId) -> &Place {
        &self.skills().parts.skills[self.subgoal(subgoal).call[0] as usize].place
    }

    /// The states that an applicable subgoal may lead to by its skill's effect, with their probabilities.
    pub fn successors(&self, state: &State, subgoal: SubgoalId) -> Result<Vec<(State, f64)>, Error> {
        if self.has_beliefs() {
            return self.belief_successors(state, subgoal);
        }
        if !self.ground.deviations.is_empty() {
            return self.deviating_successors(state, subgoal);
        }
        let setting = self.setting(state, subgoal);
        let branches = self.subgoal(subgoal).effect.branches(&setting, self.skill_place(subgoal))?;
        if let [only] = &branches[..] {
            return Ok(vec![(self.settle_after(state, only.apply(&setting)), only.probability)]);
        }
        let mut after: Vec<_> =
            branches.iter().map(|branch| (branch.apply(&setting), branch.probability)).collect();
        after.sort_by(|a, b| a.0.cmp(&b.0));
        let merge = |same: &[(_, f64)]| {
            (self.settle_after(state, Clone::clone(&same[0].0)), same.iter().map(|one| one.1).sum())
        };
        Ok(after.chunk_by(|a, b| a.0 == b.0).map(merge).collect())
    }

    /// A relaxed plan from `state`, or `None` if even the relaxation cannot reach the goal.
    pub fn relaxed_plan(&self, state: &State) -> Option<RelaxedPlan> {
        self.relaxation.plan(state)
    }

    /// The probability that a subgoal neither breaks a plain constraint nor undoes part of the goal for good.
    pub fn safety(&self, state: &State, subgoal: SubgoalId) -> f64 {
        self.subgoal(subgoal).effect.safety(&self.setting(state, subgoal), &self.relaxation.fatal)
    }

    /// The probability that the skills give to a subgoal's ending the episode short of the goal, for any cause.
    pub fn stated_loss(&self, state: &State, subgoal: SubgoalId) -> Result<f64, Error> {
        let outcomes = self.successors(state, subgoal)?.into_iter();
        Ok(outcomes
            .filter(|it| matches!(self.status(&it.0), Status::Failed | Status::DeadEnd))
            .map(|it| it.1)
            .sum())
    }

    /// What no policy can beat that starts with each of `subgoals`, as far as one step of looking ahead shows.
    pub(crate) fn bounds_after(&self, state: &State, subgoals: &[SubgoalId]) -> Result<Vec<f64>, Error> {
        let here = self.bound.at(state);
        let after = |&subgoal: &SubgoalId| {
            let setting = self.setting(state, subgoal);
            let (mut moved, mut sum) = (0.0, 0.0);
            for branch in
                self.subgoal(subgoal).effect.typical_branches(&setting, self.skill_place(subgoal))?
            {
                let (mut bits, numbers) = branch.apply(&setting);
                if bits != *state.bits() || numbers != state.numbers() {
                    self.ground.complete(&mut bits, &numbers, Some(state.numbers()));
                    moved += branch.probability;
                    sum += if self.ground.always.holds(&bits) {
                        branch.probability
                            * here.after(Point { bits: &bits, numbers: &numbers, doubts: None })
                    } else {
                        0.0
                    };
                }
            }
            Ok(if moved > 0.0 { sum / moved } else { here.probability() })
        };
        subgoals.iter().map(after).collect()
    }

    /// How many objects there are, the domain's constants included.
    pub fn object_count(&self) -> usize {
        self.frame.in_focus
    }

    /// The name of an object, as the scene spells it.
    pub fn object_name(&self, object: usize) -> &str {
        self.scene.id(self.frame.objects.name(object as u32))
    }

    /// All the types of an object, as places in the [`Signature`](crate::Signature).
    pub fn types(&self, object: usize) -> &[u32] {
        &self.frame.types[object]
    }

    /// The attributes of an object.
    pub fn attributes(&self, object: usize) -> &BTreeMap<String, Vec<f64>> {
        &self.frame.attributes[object]
    }

    /// The facts that no skill changes.
    pub fn fixed_atoms(&self) -> impl Iterator<Item = Atom<'_>> {
        self.frame.fixed.list.iter().filter(|fact| self.frame.is_about_focus(fact)).map(Atom::new)
    }

    /// The changeable and the derived facts that hold in `state`. In a belief they are those that are likelier to.
    pub fn atoms(&self, state: &State) -> impl Iterator<Item = Atom<'_>> {
        let facts = state.bits().ones().map_while(|fact| self.ground.facts.list.get(fact as usize));
        facts.filter(|fact| self.frame.is_about_focus(fact)).map(Atom::new)
    }

    /// The facts that the goal or the failure set mentions: each with whether it is wanted true, and
    /// whether `state` has it as wanted.
    pub fn goal_literals(&self, state: &State) -> Vec<(Atom<'_>, bool, bool)> {
        let mut literals: Vec<Literal> = Vec::new();
        for condition in [&self.ground.goal, &self.ground.always] {
            condition.visit(&mut |literal| literals.push(literal));
        }
        let fact = |literal: &Literal| self.ground.facts.list.get(literal.fact() as usize);
        literals.retain(|literal| fact(literal).is_some_and(|fact| self.frame.is_about_focus(fact)));
        let describe = |literal: Literal| {
            let atom = Atom::new(&self.ground.facts.list[literal.fact() as usize]);
            (atom, literal.is_positive(), literal.holds(state.bits()))
        };
        literals.into_iter().map(describe).collect()
    }

    /// The subgoal's skill and arguments by number.
    #[inline]
    pub fn subgoal_atom(&self, subgoal: SubgoalId) -> Atom<'_> {
        Atom::new(&self.subgoal(subgoal).call)
    }
}

impl Domain for Task {
    type State = State;
    type Subgoal = SubgoalId;

    fn status(&self, state: &State) -> Status {
        if self.is_doubtful_dead_end(state) { Status::Open } else { state.status() }
    }

    fn subgoals(&self, state: &State, ask: Ask<SubgoalId>) -> Result<Subgoals<SubgoalId>, BoxError> {
        Ok(self.answer(state, ask, None)?)
    }

    fn outcomes(&self, state: &State, subgoal: &SubgoalId, seed: u64) -> Result<Outcomes<State>, BoxError> {
        if self.ground.is_simulated {
            return Ok(self.simulate_all(&[Attempt::new(state, subgoal, seed)])?.remove(0));
        }
        Ok(Outcomes::Listed(self.successors(state, *subgoal)?))
    }

    fn cost(&self, state: &State, subgoal: &SubgoalId) -> Option<f64> {
        if *subgoal == SubgoalId::STOP {
            return self.has_costs().then(|| self.potential(state));
        }
        let cost = self.has_costs().then(|| self.ground.costs.get(&self.subgoal(*subgoal).call))??;
        let mut forgone = 0.0;
        if !self.ground.potential.is_empty() {
            let outcomes = self.successors(state, *subgoal).ok()?;
            forgone = self.potential(state)
                - outcomes.iter().map(|(after, chance)| chance * self.potential(after)).sum::<f64>();
        }
        if state.is_unsure() {
            return self.expected_cost(state, *subgoal, forgone);
        }
        Some(cost.beyond(&self.setting(state, *subgoal), forgone))
    }

    /// A focus has none. Its first plan would meet it, and so start the slow grounding of a wider one at once.
    fn upper_bound(&self, state: &State) -> UpperBound {
        if self.bound.is_trivial() && !state.is_unsure() || self.is_focused() {
            return UpperBound::Overall(1.0);
        }
        let bound = self.bound.at(state).probability();
        if self.is_partial() { UpperBound::AmongListed(bound) } else { UpperBound::Overall(bound) }
    }

    fn simulated(&self) -> Simulated {
        match self.skills().simulator() {
            None => Simulated::No,
            Some(simulator) if simulator.is_noisy() => Simulated::WithNoise,
            Some(_) => Simulated::Exactly,
        }
    }

    fn simulate(&self, batch: &[Attempt<State, SubgoalId>]) -> Result<Vec<Outcomes<State>>, BoxError> {
        Ok(self.simulate_all(batch)?)
    }

    fn heap_bytes(&self, state: &State) -> usize {
        state.heap_bytes()
    }

    fn family(&self, subgoal: &SubgoalId) -> Option<u64> {
        Some(self.without_control(*subgoal).0.into())
    }

    fn fingerprint(&self) -> u64 {
        let digest = FxBuildHasher.hash_one((self.frame.digest, self.ground_digest));
        if self.skills().has_controls() {
            FxBuildHasher.hash_one((digest, self.draws.identity()))
        } else {
            digest
        }
    }
}
