//! Drops the subgoals whose preconditions exclude each other, such as a cup in the sink and on the table.
//!
//! Joins take each fact alone, and in a large scene most of what they find is of this kind. Here each object is
//! taken in turn, and the pairs of literals about it that can hold together are found by a fixed point, with all
//! other preconditions taken as met.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Ground, Subgoal};
use crate::condition::Literal;
use crate::state::Bits;
use crate::{Error, Loading};

/// An object with more facts than this is left alone, as the work grows with their square.
const MOST_FACTS: usize = 2048;

/// Literals by their numbers within one object's: twice the fact's place, plus one if negated.
type Local = SmallVec<[u16; 6]>;

/// What a subgoal means to one object.
#[derive(PartialEq, Eq, Hash)]
struct Projection {
    needs: Local,
    /// What it may bring about, and what it is sure to.
    gives: Local,
    sure: Local,
}

/// The pairs of one object's literals that can hold together.
#[derive(Hash)]
pub(crate) struct Pairs {
    facts: Vec<u32>,
    /// For each literal, those that can hold beside it. One that can hold at all is in its own row.
    rows: Vec<Bits>,
}

impl Pairs {
    /// The literals that hold in `bits`, as a list and as a set.
    fn holding(&self, bits: &Bits) -> (Local, Bits) {
        let list: Local =
            self.facts.iter().zip(0..).map(|(&fact, place)| 2 * place + u16::from(!bits.get(fact))).collect();
        let mut set = Bits::new(self.rows.len());
        list.iter().for_each(|&literal| set.set(literal.into(), true));
        (list, set)
    }

    fn allow(&self, literals: &[u16]) -> bool {
        literals
            .iter()
            .all(|&one| literals.iter().all(|&other| self.rows[usize::from(one)].get(other.into())))
    }

    /// Whether the pruning holds from `bits` on, as it does from the start.
    pub fn cover(&self, bits: &Bits) -> bool {
        let (holding, set) = self.holding(bits);
        holding.iter().all(|&literal| set.is_within(&self.rows[usize::from(literal)]))
    }

    /// Adds the pairs that follow from applying `projection`, and returns whether any was new.
    fn apply(&mut self, projection: &Projection, reached: &mut Bits) -> bool {
        let mut beside = reached.clone();
        projection.needs.iter().for_each(|&need| beside.intersect(&self.rows[usize::from(need)]));
        projection.sure.iter().for_each(|&sure| beside.set((sure ^ 1).into(), false));
        projection.gives.iter().for_each(|&given| beside.set(given.into(), true));
        let mut grew = false;
        for &given in &projection.gives {
            reached.set(given.into(), true);
            let new: Vec<u32> =
                beside.ones_where(&self.rows[usize::from(given)], |all, old| all & !old).collect();
            for other in new {
                self.rows[usize::from(given)].set(other, true);
                self.rows[other as usize].set(given.into(), true);
                grew = true;
            }
        }
        grew
    }

    /// Those of `literals` that are about its facts.
    fn local(&self, literals: &[Literal]) -> Local {
        let local = |it: &Literal| {
            Some(2 * self.facts.binary_search(&it.fact()).ok()? as u16 + u16::from(!it.is_positive()))
        };
        literals.iter().filter_map(local).collect()
    }

    /// The pairs among `facts`, which are in order. `touching` are the subgoals that may change one.
    fn find(
        facts: Vec<u32>,
        touching: &[u32],
        subgoals: &[Subgoal],
        start: &Bits,
        loading: &Loading,
    ) -> Result<Self, Error> {
        loading.check()?;
        let mut pairs = Self { rows: vec![Bits::new(2 * facts.len()); 2 * facts.len()], facts };
        let mut projections = FxHashSet::default();
        for &number in touching {
            let (Subgoal { precondition, effect, .. }, mut gives) =
                (&subgoals[number as usize], Local::new());
            effect.visit(&mut |part| gives.extend(pairs.local(&part.literals)));
            if !gives.is_empty() {
                let [needs, sure] = [&precondition.literals, &effect.literals].map(|it| pairs.local(it));
                projections.insert(Projection { needs, gives, sure });
            }
        }

        let (holding, mut reached) = pairs.holding(start);
        holding.iter().for_each(|&literal| pairs.rows[usize::from(literal)].clone_from(&reached));
        let (mut grew, mut steps) = (true, 0);
        while std::mem::take(&mut grew) {
            for projection in &projections {
                steps += 1;
                loading.poll(steps)?;
                grew |= pairs.allow(&projection.needs) && pairs.apply(projection, &mut reached);
            }
        }
        Ok(pairs)
    }
}

/// For each object: the facts about it, and the subgoals that read or change one of those.
struct ByObject {
    facts: Vec<Vec<u32>>,
    touching: Vec<Vec<u32>>,
}

/// Only basic facts are about an object here, as effects do not show when the others change.
fn objects_of(ground: &Ground, fact: u32) -> impl Iterator<Item = usize> {
    let objects = if ground.is_basic(fact) { &ground.facts.list[fact as usize][1..] } else { &[] };
    objects.iter().map(|&object| object as usize)
}

impl ByObject {
    fn new(ground: &Ground, objects: usize, loading: &Loading) -> Result<Self, Error> {
        let note =
            |list: &mut Vec<u32>, number: u32| list.extend((list.last() != Some(&number)).then_some(number));
        let (mut facts, mut touching) = (vec![Vec::new(); objects], vec![Vec::new(); objects]);
        for fact in 0..ground.facts.list.len() as u32 {
            objects_of(ground, fact).for_each(|object| note(&mut facts[object], fact));
        }
        for (subgoal, number) in ground.subgoals.iter().zip(0..) {
            loading.poll(number as usize)?;
            let mut touch = |literals: &[Literal]| {
                let objects = literals.iter().flat_map(|literal| objects_of(ground, literal.fact()));
                objects.for_each(|object| note(&mut touching[object], number));
            };
            touch(&subgoal.precondition.literals);
            subgoal.effect.visit(&mut |part| touch(&part.literals));
        }
        Ok(Self { facts, touching })
    }
}

/// Drops from `ground` the subgoals that no state reachable from `start` allows, and returns the reasons.
pub(super) fn prune(
    ground: &mut Ground,
    start: &Bits,
    objects: usize,
    loading: &Loading,
) -> Result<Vec<Pairs>, Error> {
    let ByObject { facts, touching } = ByObject::new(ground, objects, loading)?;
    let examine = |(facts, mut touching): (Vec<u32>, Vec<u32>)| {
        let pairs = Pairs::find(facts, &touching, &ground.subgoals, start, loading)?;
        touching.retain(|&number| {
            !pairs.allow(&pairs.local(&ground.subgoals[number as usize].precondition.literals))
        });
        Ok((pairs, touching))
    };
    let found: Vec<(Pairs, Vec<u32>)> = (facts.into_par_iter().zip(touching))
        .filter(|(facts, _)| (2..=MOST_FACTS).contains(&facts.len()))
        .map(examine)
        .filter(|found| !matches!(found, Ok((_, ruled_out)) if ruled_out.is_empty()))
        .collect::<Result<_, Error>>()?;
    let mut kept = vec![true; ground.subgoals.len()];
    found.iter().flat_map(|found| &found.1).for_each(|&number| kept[number as usize] = false);
    let mut kept = kept.into_iter();
    ground.subgoals.retain(|_| kept.next() == Some(true));
    ground.subgoals.shrink_to_fit();
    Ok(found.into_iter().map(|found| found.0).collect())
}

/// The reason why two parts of the goal cannot hold together, if one is found, as where the only cup is wanted in
/// two places. The parts about one object are taken with the objects that all their achievers act on.
pub(super) fn refute_goal(
    ground: &Ground,
    start: &Bits,
    objects: usize,
    loading: &Loading,
) -> Result<Option<Pairs>, Error> {
    let by_object = ByObject::new(ground, objects, loading)?;
    let mut goal_literals = vec![Vec::new(); objects];
    for &literal in &ground.goal.literals {
        objects_of(ground, literal.fact()).for_each(|object| goal_literals[object].push(literal));
    }
    for (object, literals) in goal_literals.iter().enumerate().filter(|(_, literals)| literals.len() > 1) {
        let achievers =
            by_object.touching[object].iter().map(|&number| &ground.subgoals[number as usize]).filter(|it| {
                let mut achieves = false;
                it.effect.visit(&mut |part| {
                    achieves |= part.literals.iter().any(|literal| literals.contains(literal))
                });
                achieves
            });
        let shared = achievers.map(|it| it.call[1..].to_vec()).reduce(|mut shared, next| {
            shared.retain(|argument| next.contains(argument));
            shared
        });
        let group: Vec<usize> = shared.into_iter().flatten().map(|it| it as usize).chain([object]).collect();
        let [facts, touching] = [&by_object.facts, &by_object.touching].map(|lists| {
            let mut all: Vec<u32> = group.iter().flat_map(|&member| &lists[member]).copied().collect();
            all.sort_unstable();
            all.dedup();
            all
        });
        if facts.len() <= MOST_FACTS {
            let pairs = Pairs::find(facts, &touching, &ground.subgoals, start, loading)?;
            if !pairs.allow(&pairs.local(literals)) {
                return Ok(Some(pairs));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::ground::{Frame, ground};
    use crate::{Scene, Skills};

    /// A cup is in one bin and at that bin's spot, which joins alone do not see. It may slip while being taken.
    const TEXT: &str = "(define (domain bins) (:types cup bin spot)
        (:predicates (in ?c ?b) (at ?c ?s) (stands ?b ?s) (held ?c) (stowed ?c) (wet ?c))
        (:action take :parameters (?c - cup ?b - bin ?s - spot) :precondition (and (in ?c ?b) (at ?c ?s))
          :effect (and (not (in ?c ?b)) (not (stowed ?c)) (not (at ?c ?s)) (held ?c) (probabilistic 0.5 (wet ?c))))
        (:action lift :parameters (?c - cup ?s - spot) :precondition (and (at ?c ?s) (not (stowed ?c)))
          :effect (and (not (at ?c ?s)) (held ?c) (when (wet ?c) (not (wet ?c)))))
        (:action stow :parameters (?c - cup ?b - bin ?s - spot) :precondition (and (held ?c) (stands ?b ?s))
          :effect (and (not (held ?c)) (in ?c ?b) (at ?c ?s) (stowed ?c))))
        (define (problem three) (:objects c d - cup a b e - bin s t u - spot)
          (:init (stands a s) (stands b t) (stands e u) (at c s) (in d a) (at d u) (stowed d)) (:goal (in c b)))";

    #[test]
    fn a_goal_is_refuted_only_if_it_needs_more_cups_than_there_are() {
        let refuted = |cups: &str, kinds: &str| {
            let text = format!(
                "(define (domain shelves) (:types cup kind shelf) (:predicates (is ?c ?k) (held ?c) (on ?c ?s) (shows ?k ?s))
                 (:action put :parameters (?c - cup ?k - kind ?s - shelf) :precondition (and (held ?c) (is ?c ?k))
                   :effect (and (not (held ?c)) (on ?c ?s) (shows ?k ?s)))
                 (:action take :parameters (?c - cup ?k - kind ?s - shelf) :precondition (and (on ?c ?s) (is ?c ?k))
                   :effect (and (held ?c) (not (on ?c ?s)) (not (shows ?k ?s)))))
                 (define (problem p) (:objects {cups} - cup mug - kind s t - shelf) (:init {kinds})
                   (:goal (and (shows mug s) (shows mug t))))"
            );
            let (skills, scene) =
                (Skills::from_pddl(&text, "").unwrap(), Scene::from_pddl(&text, "").unwrap());
            let ((frame, initial), loading) = (Frame::new(skills, &scene, None).unwrap(), Loading::default());
            let (ground, start, _) = ground(&frame, &initial, crate::limits::SUBGOALS, &loading).unwrap();
            refute_goal(&ground, &start, frame.objects.len(), &loading).unwrap().is_some()
        };
        assert!(refuted("c", "(is c mug) (held c)"));
        assert!(!refuted("c d", "(is c mug) (held c) (is d mug) (held d)"));
    }

    #[test]
    fn pruning_keeps_all_that_is_ever_applicable_and_knows_the_states_that_it_does_not_cover() {
        let (skills, scene) = (Skills::from_pddl(TEXT, "").unwrap(), Scene::from_pddl(TEXT, "").unwrap());
        let ((frame, initial), loading) = (Frame::new(skills, &scene, None).unwrap(), Loading::default());
        let [(whole, mut bits, _), (mut pruned, ..)] =
            [(); 2].map(|()| ground(&frame, &initial, crate::limits::SUBGOALS, &loading).unwrap());
        let reasons = prune(&mut pruned, &bits, frame.objects.len(), &loading).unwrap();
        // Of the 18 ways to take a cup, 7 are left: one for each cup and bin, and one from where `d` starts. Of the
        // 6 ways to lift one, only that from where `c` starts is.
        assert_eq!(whole.subgoals.len() - pruned.subgoals.len(), 11 + 5);

        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(0);
        for _ in 0..2000 {
            let [all, kept] = [&whole, &pruned].map(|ground| {
                ground.subgoals.iter().filter(|it| it.precondition.holds(&bits)).collect::<Vec<_>>()
            });
            assert!(all.len() == kept.len() && reasons.iter().all(|pairs| pairs.cover(&bits)));
            let setting = whole.setting(&bits, &[], &[]);
            let branches = all.choose(&mut rng).unwrap().effect.branches(&setting, &frame.place).unwrap();
            bits = branches.choose(&mut rng).unwrap().apply(&setting).0;
        }
        (0..whole.facts.list.len() as u32).for_each(|fact| bits.set(fact, true));
        assert!(!reasons.iter().all(|pairs| pairs.cover(&bits)));
    }
}
