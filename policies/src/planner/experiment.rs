//! A try that goes without a condition of learned skills, to see whether that is needed.

use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Bans, BoxError};
use subgoal_graph::{Loading, Scene, Skills, Task, Untested};

use super::Subgoal;

/// The conditions that are looked at for one try. Each takes a grounding.
const CONDITIONS: usize = 8;

/// The subgoals with control values to choose among.
const DRAWS: usize = 4;

/// No subgoal is tried to which the skills give a higher probability of losing the episode.
const MOST_RISK: f64 = 0.1;

/// A subgoal for which one of the `untested` conditions alone is false, with the scene that it would bring about.
pub(super) fn draw(
    skills: &Skills,
    untested: &[Untested],
    scene: &Scene,
    bans: &Bans<Subgoal>,
    seed: u64,
) -> Result<Option<(Subgoal, Option<Scene>)>, BoxError> {
    let (mut untested, mut rng) = (untested.to_vec(), Pcg64Mcg::seed_from_u64(!seed));
    untested.shuffle(&mut rng);
    for (own, daring) in untested.iter().filter_map(|it| Some((it, skills.daring(it)?))).take(CONDITIONS) {
        // Without a condition, a skill may have too many subgoals to ground.
        let Ok(task) = Task::load(daring, scene, &Loading::default().keep_all_facts(true)) else { continue };
        let state = task.start();
        let mut subgoals = [task.applicable(state), task.draw_loosely(state, DRAWS, seed)?].concat();
        subgoals.retain(|&id| {
            let call = task.call(id);
            call.predicate == own.skill
                && bans.at(true).all(|it| it.call != call)
                && 1.0 - task.safety(state, id) <= MOST_RISK
        });
        if let Some(&id) = subgoals.choose(&mut rng) {
            let after = task.meant_successor(state, id)?.map(|it| task.scene(&it));
            return Ok(Some((Subgoal::of(&task, state, id)?, after)));
        }
    }
    Ok(None)
}
