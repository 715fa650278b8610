use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Serialize;
use subgoal_engine::{Ask, BoxError, Domain, Outcomes, Status, Subgoals};

use crate::condition::Literal;
use crate::ground::{self, Frame, Ground, Subgoal, Tuple};
use crate::relax::Relaxation;
use crate::state::Bits;
use crate::{Error, Fact, Loading, Place, RelaxedPlan, Scene, Skills, State, Warning};

/// A skill with its arguments. It means something only to the task that made it.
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
    fn new(tuple: &'a Tuple) -> Self {
        Self { symbol: tuple[0] as usize, arguments: &tuple[1..] }
    }
}

/// The relations that a subgoal should bring about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The facts that become true.
    pub add: Vec<Fact>,
    /// The facts that become false.
    pub remove: Vec<Fact>,
}

/// Skills grounded in a scene: the domain that a search runs on.
pub struct Task {
    pub(crate) frame: Frame,
    pub(crate) ground: Ground,
    pub(crate) relaxation: Relaxation,
    /// For each fact, the subgoals to test when it holds. The last list is tested in every state.
    triggers: Vec<Vec<u32>>,
    scene: Scene,
    start: State,
    keeps_all_facts: bool,
    fingerprint: u64,
}

impl fmt::Debug for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Task({}, {} subgoals)", self.skills().name(), self.ground.subgoals.len())
    }
}

impl Task {
    /// Grounds `skills` in `scene`.
    pub fn new(skills: Skills, scene: &Scene) -> Result<Self, Error> {
        Self::load(skills, scene, &Loading::default())
    }

    /// Grounds `skills` in `scene`, with a deadline or other settings.
    pub fn load(skills: Skills, scene: &Scene, loading: &Loading) -> Result<Self, Error> {
        let (frame, initial) = Frame::new(skills, scene)?;
        let (ground, bits) = ground::ground(&frame, &initial, loading)?;

        let mut task = Self {
            relaxation: Relaxation::new(&ground, &bits, loading)?,
            triggers: triggers(&ground, &bits, frame.skills.0.fluent.len()),
            scene: scene.clone(),
            start: State { bits: bits.clone(), status: Status::Open },
            keeps_all_facts: loading.keep_all_facts,
            fingerprint: FxBuildHasher.hash_one((
                frame.digest,
                &ground.facts.list,
                &ground.exclusions,
                loading.keep_all_facts,
            )),
            frame,
            ground,
        };
        task.start = task.settle(bits, None);
        Ok(task)
    }

    /// The skills.
    pub fn skills(&self) -> &Skills {
        &self.frame.skills
    }

    /// The likely slips in the skills and the scene.
    pub fn warnings(&self) -> &[Warning] {
        &self.frame.warnings
    }

    /// Whether the task was loaded with [`Loading::keep_all_facts`].
    pub fn keeps_all_facts(&self) -> bool {
        self.keeps_all_facts
    }

    /// The scene that the task was grounded in.
    pub fn start_scene(&self) -> &Scene {
        &self.scene
    }

    /// The state of that scene.
    pub fn start(&self) -> &State {
        &self.start
    }

    /// The state in which `facts` are the changeable facts that hold. `place` names them in errors.
    ///
    /// It is `None` if grounding found them out of reach from the start. That needs a new task, from
    /// [`Scene::with_facts`].
    pub fn state(&self, facts: &[Fact], place: &Place) -> Result<Option<State>, Error> {
        let mut tuples = Vec::with_capacity(facts.len());
        for fact in facts {
            let tuple = self.frame.resolve(fact, place)?;
            if self.frame.is_fluent(tuple[0]) {
                tuples.push(tuple);
            } else if self.frame.fixed.get(&tuple).is_none() {
                return Err(place.error(format!(
                    "{fact} is false in the scene and no skill changes it; give a new scene"
                )));
            }
        }
        Ok(self.state_from(&tuples))
    }

    /// The state of `scene`, or `None` if it needs a new task: its objects, attributes, fixed facts, goal or
    /// failure set differ, or its facts are out of reach from the start.
    pub fn state_of(&self, scene: &Scene) -> Result<Option<State>, Error> {
        let (frame, facts) = Frame::new(self.skills().clone(), scene)?;
        Ok((frame.digest == self.frame.digest).then(|| self.state_from(&facts)).flatten())
    }

    fn state_from(&self, facts: &[Tuple]) -> Option<State> {
        Some(self.settle(self.ground.bits(facts)?, None))
    }

    fn settle(&self, mut bits: Bits, parent: Option<&State>) -> State {
        let parent = parent.filter(|parent| parent.status == Status::Open).map(|parent| &parent.bits);
        let status = if !self.ground.always.holds(&bits) {
            Status::Failed
        } else if self.ground.goal.holds(&bits) {
            Status::Goal
        } else if self.relaxation.reduce(&mut bits, parent) {
            Status::Open
        } else {
            Status::DeadEnd
        };
        State { bits, status }
    }

    fn fact(&self, number: u32) -> Fact {
        let tuple = &self.ground.facts.list[number as usize];
        self.frame.describe(self.skills().0.vocabulary.predicates.name(tuple[0]), &tuple[1..])
    }

    /// The changeable facts that hold in `state`, less any that were dropped as no longer mattering.
    pub fn facts(&self, state: &State) -> Vec<Fact> {
        state.bits.ones().map(|fact| self.fact(fact)).collect()
    }

    /// The scene graph of `state`.
    pub fn scene(&self, state: &State) -> Scene {
        self.scene.with_facts(self.skills(), self.facts(state))
    }

    pub(crate) fn subgoal(&self, id: SubgoalId) -> &Subgoal {
        &self.ground.subgoals[id.0 as usize]
    }

    /// The subgoal as PDDL writes it, such as `(pick can table)`.
    pub fn name(&self, subgoal: SubgoalId) -> String {
        self.call(subgoal).to_string()
    }

    /// The subgoal's skill and arguments by name.
    pub fn call(&self, subgoal: SubgoalId) -> Fact {
        let call = &self.subgoal(subgoal).call;
        self.frame.describe(&self.skills().0.skills[call[0] as usize].name, &call[1..])
    }

    /// The subgoals whose preconditions hold in `state`, in the order of their numbers.
    pub fn applicable(&self, state: &State) -> Vec<SubgoalId> {
        let lists = state.bits.ones().map(|fact| &self.triggers[fact as usize]).chain(self.triggers.last());
        let candidates = lists.flatten().map(|&subgoal| SubgoalId(subgoal));
        let mut applicable: Vec<_> =
            candidates.filter(|&id| self.subgoal(id).precondition.holds(&state.bits)).collect();
        applicable.sort_unstable();
        applicable
    }

    fn skill_place(&self, subgoal: SubgoalId) -> &Place {
        &self.skills().0.skills[self.subgoal(subgoal).call[0] as usize].place
    }

    /// The states that an applicable subgoal may lead to, with their probabilities.
    pub fn successors(&self, state: &State, subgoal: SubgoalId) -> Result<Vec<(State, f64)>, Error> {
        let mut branches = self.subgoal(subgoal).effect.branches(&state.bits, self.skill_place(subgoal))?;
        let settle =
            |bits: Bits| if bits == state.bits { state.clone() } else { self.settle(bits, Some(state)) };
        if let [only] = &mut branches[..] {
            return Ok(vec![(settle(only.apply(&state.bits)), only.probability)]);
        }
        let mut after: Vec<_> =
            branches.iter().map(|branch| (branch.apply(&state.bits), branch.probability)).collect();
        after.sort_by(|a, b| a.0.cmp(&b.0));
        let groups = after.chunk_by(|a, b| a.0 == b.0);
        Ok(groups.map(|same| (settle(same[0].0.clone()), same.iter().map(|one| one.1).sum())).collect())
    }

    /// What a subgoal is meant to do: of its outcomes that change something, the likeliest that keeps the goal in
    /// reach, or failing that the likeliest.
    pub fn change(&self, state: &State, subgoal: SubgoalId) -> Result<Change, Error> {
        self.change_if(state, subgoal, |after| {
            matches!(self.settle(after, Some(state)).status, Status::Open | Status::Goal)
        })
    }

    /// The same in far less time, at the price of passing over only outcomes that fail, and not dead ends.
    pub fn quick_change(&self, state: &State, subgoal: SubgoalId) -> Result<Change, Error> {
        self.change_if(state, subgoal, |after| self.ground.always.holds(&after))
    }

    fn change_if(
        &self,
        state: &State,
        subgoal: SubgoalId,
        is_meant: impl Fn(Bits) -> bool,
    ) -> Result<Change, Error> {
        let mut branches =
            self.subgoal(subgoal).effect.typical_branches(&state.bits, self.skill_place(subgoal))?;
        branches.retain(|branch| branch.apply(&state.bits) != state.bits);
        branches.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        let meant = branches.iter().find(|branch| branches.len() == 1 || is_meant(branch.apply(&state.bits)));
        let Some(branch) = meant.or(branches.first()) else { return Ok(Change::default()) };
        let after = branch.apply(&state.bits);
        let added = after.ones_where(&state.bits, |now, before| now & !before);
        // A fact that was dropped from the state may still hold in the world.
        let may_hold = |fact: u32| state.bits.get(fact) || self.would_drop(state, fact);
        let mut removed: Vec<u32> = branch
            .literals
            .iter()
            .map(|literal| literal.fact())
            .filter(|&fact| !after.get(fact) && may_hold(fact))
            .collect();
        removed.sort_unstable();
        removed.dedup();
        Ok(Change {
            add: added.map(|fact| self.fact(fact)).collect(),
            remove: removed.into_iter().map(|fact| self.fact(fact)).collect(),
        })
    }

    /// Whether `fact` would be dropped from `state`, so that its absence says nothing.
    fn would_drop(&self, state: &State, fact: u32) -> bool {
        let mut bits = state.bits.clone();
        bits.set(fact, true);
        self.relaxation.reduce(&mut bits, None) && !bits.get(fact)
    }

    /// A relaxed plan from `state`, or `None` if even the relaxation cannot reach the goal.
    pub fn relaxed_plan(&self, state: &State) -> Option<RelaxedPlan> {
        self.relaxation.plan(&state.bits)
    }

    /// The probability that a subgoal neither breaks a plain constraint nor undoes part of the goal for good.
    pub fn safety(&self, state: &State, subgoal: SubgoalId) -> f64 {
        self.subgoal(subgoal).effect.safety(&state.bits, &self.relaxation.fatal)
    }

    /// How many objects there are, the domain's constants included.
    pub fn object_count(&self) -> usize {
        self.frame.objects.len()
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
        self.frame.fixed.list.iter().map(Atom::new)
    }

    /// The changeable facts that hold in `state`.
    pub fn atoms(&self, state: &State) -> impl Iterator<Item = Atom<'_>> {
        state.bits.ones().map(|fact| Atom::new(&self.ground.facts.list[fact as usize]))
    }

    /// The facts that the goal or the failure set mentions: each with whether it is wanted true, and
    /// whether `state` has it as wanted.
    pub fn wishes(&self, state: &State) -> Vec<(Atom<'_>, bool, bool)> {
        let mut literals: Vec<Literal> = Vec::new();
        for condition in [&self.ground.goal, &self.ground.always] {
            condition.visit(&mut |literal| literals.push(literal));
        }
        let wish = |literal: Literal| {
            let atom = Atom::new(&self.ground.facts.list[literal.fact() as usize]);
            (atom, literal.is_positive(), state.bits.get(literal.fact()) == literal.is_positive())
        };
        literals.into_iter().map(wish).collect()
    }

    /// The subgoal's skill and arguments by number.
    pub fn subgoal_atom(&self, subgoal: SubgoalId) -> Atom<'_> {
        Atom::new(&self.subgoal(subgoal).call)
    }
}

/// Files each subgoal under the precondition whose predicate holds least often, judged by the start.
fn triggers(ground: &Ground, start: &Bits, predicates: usize) -> Vec<Vec<u32>> {
    let facts = &ground.facts.list;
    let mut tallies = vec![(1.0_f64, 1.0_f64); predicates];
    for (fact, number) in facts.iter().zip(0..) {
        let (holding, all) = &mut tallies[fact[0] as usize];
        (*holding, *all) = (*holding + f64::from(u8::from(start.get(number))), *all + 1.0);
    }
    let frequency = |fact: u32| {
        let (holding, all) = tallies[facts[fact as usize][0] as usize];
        holding / all
    };
    let mut triggers = vec![Vec::new(); facts.len() + 1];
    for (subgoal, number) in ground.subgoals.iter().zip(0..) {
        let needed = subgoal.precondition.literals.iter().filter(|literal| literal.is_positive());
        let rarest =
            needed.map(|literal| literal.fact()).min_by(|&a, &b| frequency(a).total_cmp(&frequency(b)));
        triggers[rarest.map_or(facts.len(), |fact| fact as usize)].push(number);
    }
    triggers
}

impl Domain for Task {
    type State = State;
    type Subgoal = SubgoalId;

    fn status(&self, state: &State) -> Status {
        state.status
    }

    fn subgoals(&self, state: &State, _: Ask<SubgoalId>) -> Result<Subgoals<SubgoalId>, BoxError> {
        Ok(Subgoals::All(self.applicable(state)))
    }

    fn outcomes(&self, state: &State, subgoal: &SubgoalId, _: u64) -> Result<Outcomes<State>, BoxError> {
        Ok(Outcomes::Listed(self.successors(state, *subgoal)?))
    }

    fn heap_bytes(&self, state: &State) -> usize {
        state.bits.heap_bytes()
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}
