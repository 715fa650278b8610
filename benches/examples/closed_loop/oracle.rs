//! Yardsticks that need copies of the simulator.

use std::collections::{BTreeSet, HashSet, VecDeque};

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use subgoal::policies::Trace;
use subgoal::{BoxError, Choices, Skills, Status, Trial, World, demonstrate};
use subgoal_fixtures::Simulation;

/// Lets the demonstrator play an episode. Returns whether it won and, for each subgoal that it completed,
/// whether the policy completes it in one try from the same state.
pub fn shadow(
    mut world: Simulation,
    skills: &Skills,
    trial: &Trial,
    seed: u64,
) -> Result<(bool, Vec<bool>), BoxError> {
    let (mut rng, mut matched, mut trace) = (Pcg64Mcg::seed_from_u64(seed), Vec::new(), Trace::default());
    loop {
        let choices = Choices::new(skills, &world.scene()?)?;
        let Some(intention) = choices.draw(&mut rng)? else {
            return Ok((choices.status() == Status::Goal, matched));
        };
        let mut copy = world.clone();
        demonstrate(&mut world, &intention.subgoal, &mut rng)?;
        let scene = world.scene()?;
        if !choices.is_achieved(&intention, &scene)? {
            return Ok((Choices::new(skills, &scene)?.status() == Status::Goal, matched));
        }
        trial.config().executor()?.carry_out(&mut copy, &intention.subgoal, seed, &mut trace)?;
        matched.push(choices.is_achieved(&intention, &copy.scene()?)?);
    }
}

/// The length of a plan that works with the trial's executor, found by trying plans in the simulator.
///
/// It goes depth first through subgoals that bring the relaxed goal nearer, and puts off all others, so the
/// plan that it finds has the fewest detours. Each set of facts is searched from once.
pub fn working_plan(world: Simulation, skills: &Skills, trial: &Trial) -> Result<Option<usize>, BoxError> {
    let (mut executor, mut seen, mut tries) = (trial.config().executor()?, HashSet::new(), 0);
    let mut queue = VecDeque::from([(world, None, 0)]);
    while let Some((mut world, intention, length)) = queue.pop_front() {
        let mut achieved = true;
        if let Some(intention) = &intention {
            tries += 1;
            achieved = Choices::new(skills, &world.scene()?)?.attempt(
                intention,
                &mut world,
                &mut executor,
                tries,
            )?;
        }
        let scene = world.scene()?;
        let choices = Choices::new(skills, &scene)?;
        if choices.status() == Status::Goal {
            return Ok(Some(length));
        }
        let facts: BTreeSet<_> =
            scene.facts().filter(|fact| skills.changes(&fact.predicate)).cloned().collect();
        if achieved && seen.insert(facts) {
            for intention in choices.all()? {
                let is_detour = intention.is_detour;
                let next = (world.clone(), Some(intention), length + 1);
                if is_detour { queue.push_back(next) } else { queue.push_front(next) }
            }
        }
    }
    Ok(None)
}
