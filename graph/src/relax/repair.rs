//! Reachability after one step, worked out from what that step changed.

use smallvec::SmallVec;

use super::reach::Reachability;
use super::{Propositions, Relaxation};
use crate::condition::Literal;
use crate::state::Bits;

/// A step that may have put more propositions out of reach than this, or one with more readers, is not a local change.
const MOST_LOST: usize = 16;

impl Relaxation {
    /// The facts to drop from `bits`, if it is plain that the goal is still in reach. `parent` passed
    /// [`reduce`](Self::reduce), and leads to `bits`.
    ///
    /// What the parent reached stays reached, unless an operator gives it which needs something that is lost. So a fact that
    /// had a reader keeps it too, unless that is such an operator.
    pub(super) fn repair(&self, bits: &Bits, parent: &Bits) -> Option<Propositions> {
        let Reachability { needs, gives, readers, givers, .. } = &self.reachability;
        let literals = 2 * self.ground.bit_count() as u32;
        let holds = |&it: &u32| it < literals && Literal(it).holds(bits);
        let any_applies =
            |operators: &[u32]| operators.iter().any(|&it| needs[it as usize].iter().all(holds));
        let is_lost = |it: u32| !holds(&it) && !any_applies(&givers[it as usize]);

        let (mut lost, mut doubtful) =
            (SmallVec::<[u32; MOST_LOST]>::new(), SmallVec::<[u32; MOST_LOST]>::new());
        for fact in bits.ones_where(parent, |now, before| now ^ before) {
            let former = Literal::new(fact, parent.get(fact)).0;
            lost.extend((!readers[former as usize].is_empty() && is_lost(former)).then_some(former));
            doubtful.push(former ^ 1);
        }
        let mut next = 0;
        while let Some(&proposition) = lost.get(next) {
            next += 1;
            if readers[proposition as usize].len() > MOST_LOST {
                return None;
            }
            for &operator in &readers[proposition as usize] {
                doubtful.extend(needs[operator as usize].iter().copied().filter(holds));
                for &given in &gives[operator as usize] {
                    if !lost.contains(&given) && is_lost(given) {
                        lost.push(given);
                    }
                    // One operator may give thousands, as a skill with as many outcomes does.
                    if lost.len() > MOST_LOST || lost.contains(&self.goal) {
                        return None;
                    }
                }
            }
        }
        doubtful.retain(|it| Literal(*it).is_positive() && self.droppable.get(Literal(*it).fact()));
        doubtful.sort_unstable();
        doubtful.dedup();
        let unread = doubtful.into_iter().filter(|&it| !any_applies(&readers[it as usize]));
        unread.map(|it| readers[it as usize].is_empty().then_some(Literal(it).fact())).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64Mcg;
    use subgoal_engine::Status;

    use crate::{Scene, Skills, Task};

    fn random_task(rng: &mut Pcg64Mcg) -> Option<Task> {
        let mut literals = |count: usize, positive: f64| {
            let literal = |_| match (rng.random_range(0..9), rng.random_bool(positive)) {
                (fact, true) => format!("(f{fact})"),
                (fact, false) => format!("(not (f{fact}))"),
            };
            Vec::from_iter((0..count).map(literal)).join(" ")
        };
        let actions: String = (0..10)
            .map(|it| {
                let [needs, does, condition, more] = [(1 + it % 2, 0.9), (2, 0.5), (2, 0.9), (it % 2, 0.6)]
                    .map(|(count, positive)| literals(count, positive));
                format!("(:action a{it} :precondition (and {needs}) :effect (and {does} (when (or {condition}) (and {more}))))")
            })
            .collect();
        let facts: String = (0..9).map(|it| format!("(f{it})")).collect();
        let skills =
            Skills::from_pddl(&format!("(define (domain d) (:predicates {facts}) {actions})"), "d").ok()?;
        let problem = format!(
            "(define (problem p) (:domain d) (:init {}) (:goal (and {})))",
            literals(4, 1.0),
            literals(2, 1.0)
        );
        Task::new(skills, &Scene::from_pddl(&problem, "p").ok()?).ok()
    }

    #[test]
    fn a_repair_gives_what_exploring_afresh_does() {
        let (rng, mut repairs) = (&mut Pcg64Mcg::seed_from_u64(0), [0; 3]);
        for _ in 0..3000 {
            let Some(task) = random_task(rng) else { continue };
            let mut state = task.start().clone();
            for _ in 0..12 {
                let subgoal = task.applicable(&state).choose(rng).copied();
                let Some(subgoal) = subgoal.filter(|_| state.status() == Status::Open) else { break };
                let setting = task.ground.setting(state.bits(), &[], &[]);
                let branches =
                    task.subgoal(subgoal).effect.branches(&setting, task.skill_place(subgoal)).unwrap();
                let (mut bits, _) = branches[0].apply(&setting);
                let (repaired, mut explored) = (task.relaxation.repair(&bits, state.bits()), bits.clone());
                repairs[repaired.as_ref().map_or(0, |it| 1 + it.len().min(1))] += 1;
                if let Some(unread) = repaired {
                    unread.into_iter().for_each(|fact| bits.set(fact, false));
                    assert!(task.relaxation.reduce(&mut explored, None) && explored == bits);
                }
                state = task.successors(&state, subgoal).unwrap().remove(0).0;
            }
        }
        assert!(repairs.iter().all(|&count| count > 20), "{repairs:?}");
    }
}
