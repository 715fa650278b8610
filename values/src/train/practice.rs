//! Practice scenes. A log with few goals lets a network learn those goals by heart. Where the skills state
//! the risk, more can be played for free: the same scenes, with objects of one type trading places in the goal.

use std::collections::BTreeMap;

use rand::Rng;
use rand::seq::SliceRandom;
use rustc_hash::{FxHashMap, FxHashSet};
use subgoal_graph::{Scene, Skills, Task};

use super::replay::Replay;

use crate::{Collecting, Episode, Error, Progress, collect};

/// Scenes are added until all of them hold about this many objects.
const OBJECTS: usize = 5000;
const EPISODES_PER_SCENE: usize = 3;

/// It plays no more scenes than `budget` has expansions for one decision in each of their episodes.
pub(super) fn play(
    skills: &Skills,
    replay: &Replay,
    budget: u64,
    rng: &mut impl Rng,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Episode>, Error> {
    let spares = replay.holds_out_scenes();
    let taught = replay.scenes().into_iter().filter(|&task| !(spares && replay.is_spared(task)));
    let logged: Vec<&Task> = taught.map(|task| &*replay.tasks[task]).collect();
    let mut seen: FxHashSet<_> = logged.iter().map(|task| task.start_scene().goal()).zip(0..).collect();
    let (mut scenes, mut objects) = (Vec::new(), 0);
    for (turn, (task, number)) in logged.iter().zip(0..).cycle().enumerate() {
        objects += task.object_count().max(1);
        if objects > OBJECTS
            || scenes.len() as u64 >= budget / (EPISODES_PER_SCENE as u64 * Collecting::BUDGET)
        {
            break;
        }
        // The first pass only counts the logged scenes themselves.
        if turn >= logged.len()
            && let Some(scene) = with_shuffled_goal(task.start_scene(), rng)
            && seen.insert((scene.goal(), number))
            && Task::new(skills.clone(), &scene).is_ok()
        {
            scenes.push(scene);
        }
    }
    if scenes.is_empty() {
        return Ok(Vec::new());
    }
    collect(skills, &scenes, &Collecting::new(EPISODES_PER_SCENE * scenes.len()).seed(rng.random()), progress)
}

fn with_shuffled_goal(scene: &Scene, rng: &mut impl Rng) -> Option<Scene> {
    let mut by_type: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    scene.objects().iter().for_each(|object| by_type.entry(&object.kind).or_default().push(&object.name));
    let mut renamed = FxHashMap::default();
    for names in by_type.into_values() {
        let mut shuffled = names.clone();
        shuffled.shuffle(rng);
        renamed.extend(names.into_iter().zip(shuffled));
    }
    // A predicate has a bracket before it, so only arguments can match.
    let rename = |word: &str| {
        let name = word.trim_end_matches(')');
        format!("{}{} ", renamed.get(name).unwrap_or(&name), &word[name.len()..])
    };
    let mut shuffled = scene.clone();
    shuffled.set_goal(&scene.goal()?.split(' ').map(rename).collect::<String>()).ok()?;
    Some(shuffled)
}
