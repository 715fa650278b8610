mod change;
mod locate;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use subgoal_engine::{Ask, BoxError, Domain, Outcomes, Status, Subgoals};

pub use change::Change;
pub(crate) use locate::Located;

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

/// Skills grounded in a scene: the domain that a search runs on.
pub struct Task {
    pub(crate) frame: Frame,
    pub(crate) ground: Arc<Ground>,
    pub(crate) relaxation: Arc<Relaxation>,
    /// For each fact, the subgoals to test when it holds. The last list is tested in every state.
    triggers: Arc<[Vec<u32>]>,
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
    /// Grounds `skills` in `scene`.
    pub fn new(skills: Skills, scene: &Scene) -> Result<Self, Error> {
        Self::load(skills, scene, &Loading::default())
    }

    /// Grounds `skills` in `scene`, with a deadline or other settings.
    pub fn load(skills: Skills, scene: &Scene, loading: &Loading) -> Result<Self, Error> {
        let (frame, initial) = Frame::new(skills, scene)?;
        let (ground, bits) = ground::ground(&frame, &initial, loading)?;

        let mut task = Self {
            relaxation: Arc::new(Relaxation::new(&ground, &bits, loading)?),
            triggers: triggers(&ground, &bits, frame.skills.0.fluent.len()).into(),
            scene: scene.clone(),
            start: State { bits: bits.clone(), status: Status::Open },
            keeps_all_facts: loading.keep_all_facts,
            ground_digest: FxBuildHasher.hash_one((
                &ground.facts.list,
                &ground.exclusions,
                loading.keep_all_facts,
            )),
            frame,
            ground: Arc::new(ground),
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

    /// `state` less the facts that no skill, goal or constraint can read again. Unless the task keeps all facts, its
    /// states are like this already.
    pub fn essentials(&self, state: &State) -> State {
        let mut state = state.clone();
        if self.keeps_all_facts && state.status == Status::Open {
            self.relaxation.strip(&mut state.bits);
        }
        state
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
        FxBuildHasher.hash_one((self.frame.digest, self.ground_digest))
    }
}
