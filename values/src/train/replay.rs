//! Replays episodes against the skills, into distinct states and the moves between them.

use std::hash::BuildHasher;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::{FxBuildHasher, FxHashMap};
use subgoal_engine::{Domain, Status};
use subgoal_graph::{Fact, Filter, Loading, Numbers, Scene, Sight, Skills, State, SubgoalId, Task, Tried};

use super::screen::Screened;
use crate::{End, Episode, Error, Step};

/// Beside the logged ones, a state gets this many subgoals with control values to be told apart from.
const DRAWS: usize = 4;

/// What came of a move, next to what the skills say may come of it. The first three index a survival, and
/// the first four the counts in a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Stated,
    Unchanged,
    Failed,
    /// It was lost, as the skills say it may be. Unstated risk could look the same.
    StatedLoss,
    /// Something else happened, such as a push from outside.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Next {
    Won,
    Lost,
    At(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Move {
    pub node: usize,
    pub candidate: usize,
    pub fate: Fate,
    /// The probability that the skills give to losing by this move.
    pub stated_loss: f32,
    pub next: Next,
    /// The place of its episode in the log.
    pub episode: usize,
    /// A try that is seen both as it was and as a search would imagine it counts a half each time.
    pub weight: f32,
}

/// What the value of a state or subgoal is known to lie within, and its steps if it is known exactly.
#[derive(Clone, Copy, Debug)]
pub(super) struct Known {
    pub lower: f32,
    pub upper: f32,
    pub steps: Option<f32>,
}

impl Known {
    pub const NOTHING: Self = Self { lower: 0.0, upper: 1.0, steps: None };

    pub fn exact(self) -> Option<f32> {
        (self.upper - self.lower <= 0.01).then_some((self.lower + self.upper) / 2.0)
    }

    pub fn clamp(self, value: f32) -> f32 {
        value.min(self.upper).max(self.lower)
    }
}

/// An open state of one task.
pub(super) struct Node {
    pub task: usize,
    pub state: State,
    pub subgoals: Vec<SubgoalId>,
    pub known: Known,
    pub known_subgoals: Vec<Known>,
    /// The choice of the search that bounded it.
    pub best: Option<SubgoalId>,
}

#[derive(Default)]
pub(super) struct Replay {
    pub tasks: Vec<Arc<Task>>,
    /// For each task, the first task of the episode that brought it. Tasks of one family share a scene.
    pub families: Vec<usize>,
    /// For each task, a digest of its family's scene.
    pub digests: Vec<u64>,
    pub nodes: Vec<Node>,
    /// How many of the first nodes come from the log. The rest come from practice.
    pub logged_nodes: usize,
    pub episodes: Vec<Vec<Move>>,
    /// Whether a control has no bounds and no sampler, and so only the values in the log.
    pub cannot_draw: bool,
    is_exact: bool,
    task_numbers: FxHashMap<u64, usize>,
    node_numbers: FxHashMap<(usize, State), usize>,
}

impl Replay {
    pub fn new(log: &Screened, keep_all_facts: bool) -> Result<Self, Error> {
        let mut replay = Self { is_exact: log.is_exact(), ..Self::default() };
        let loading = Loading::default().keep_all_facts(keep_all_facts);
        for (number, episode) in log.episodes.iter().enumerate() {
            replay.add_episode(&log.skills, episode, number, &loading)?;
        }
        Ok(Self { logged_nodes: replay.nodes.len(), ..replay })
    }

    /// Adds episodes that training has made up, where the risk is stated.
    pub fn add_practice(&mut self, skills: &Skills, episodes: &[Episode]) -> Result<(), Error> {
        episodes.iter().try_for_each(|episode| self.add_episode(skills, episode, 0, &Loading::default()))
    }

    /// The task and state of `scene`. Logs repeat their scenes, so the last task is tried first.
    fn locate(
        &mut self,
        skills: &Skills,
        scene: &Scene,
        loading: &Loading,
        family: Option<usize>,
    ) -> Result<(usize, State), Error> {
        if let Some(state) = self.tasks.last().map(|task| task.state_of(scene)).transpose()?.flatten() {
            return Ok((self.tasks.len() - 1, state));
        }
        let task = Task::load(skills.clone(), scene, loading)?;
        let state = task.start().clone();
        Ok((self.add_task(Arc::new(task), family), state))
    }

    fn add_task(&mut self, task: Arc<Task>, family: Option<usize>) -> usize {
        *self.task_numbers.entry(task.fingerprint()).or_insert_with(|| {
            let own_digest = || {
                let text = serde_json::json!(task.start_scene()).to_string();
                Pcg64Mcg::seed_from_u64(FxBuildHasher.hash_one(text)).random()
            };
            self.digests.push(family.map_or_else(own_digest, |family| self.digests[family]));
            self.families.push(family.unwrap_or(self.tasks.len()));
            self.tasks.push(task);
            self.tasks.len() - 1
        })
    }

    /// Where a move to `state` leads.
    fn add_state(&mut self, task: usize, state: &State) -> Next {
        if let Some(&node) = self.node_numbers.get(&(task, state.clone())) {
            return Next::At(node);
        }
        let mut subgoals = match self.tasks[task].status(state) {
            Status::Goal => return Next::Won,
            Status::Failed | Status::DeadEnd => return Next::Lost,
            Status::Open => self.tasks[task].applicable(state),
        };
        if subgoals.is_empty() && !self.tasks[task].skills().has_controls() {
            return Next::Lost;
        }
        if self.tasks[task].skills().has_controls() {
            match self.tasks[task].draw_loosely(state, DRAWS, self.nodes.len() as u64) {
                Ok(drawn) => subgoals.extend(drawn),
                Err(_) => self.cannot_draw = true,
            }
        }
        let known_subgoals = vec![Known::NOTHING; subgoals.len()];
        self.node_numbers.insert((task, state.clone()), self.nodes.len());
        self.nodes.push(Node {
            task,
            state: state.clone(),
            subgoals,
            known: Known::NOTHING,
            known_subgoals,
            best: None,
        });
        Next::At(self.nodes.len() - 1)
    }

    /// The place of the subgoal `call` among those of `node`, if it is applicable there.
    fn candidate(&mut self, node: usize, call: &Fact) -> Option<usize> {
        let node = &mut self.nodes[node];
        let subgoal = self.tasks[node.task].applicable_named(&node.state, call)?;
        if !node.subgoals.contains(&subgoal) {
            node.subgoals.push(subgoal);
            node.known_subgoals.push(Known::NOTHING);
        }
        node.subgoals.iter().position(|&known| known == subgoal)
    }

    fn add_episode(
        &mut self,
        skills: &Skills,
        episode: &Episode,
        serial: usize,
        loading: &Loading,
    ) -> Result<(), Error> {
        let invalid = |cause: String| {
            Error::from(subgoal_graph::Error::Invalid { place: episode.place.clone(), cause })
        };
        if let Some(domain) = episode.domain.as_ref().filter(|domain| !skills.is_named(domain)) {
            return Err(invalid(format!(
                "the episode is from domain `{domain}`, but the skills are `{}`",
                skills.name()
            )));
        }
        let (mut task, mut state) = self.locate(skills, &episode.scene, loading, None)?;
        let (first, mut moves, mut imagined) = (task, Vec::new(), Vec::new());
        let (mut imagining, mut filter) = (true, Filter::of(skills, &episode.scene)?);
        for (step, number) in episode.steps.iter().zip(1..) {
            let before = Arc::clone(&self.tasks[task]);
            // A number that the scene lacks can make the start look like a dead end. The warnings name it.
            let starts_dead = number == 1 && before.has_numbers() && before.status(&state) == Status::DeadEnd;
            if starts_dead && self.is_exact && before.applicable_named(&state, &step.subgoal).is_none() {
                let warnings: String = before.warnings().iter().map(|it| format!("\n  {it}")).collect();
                return Err(invalid(format!("step {number}: {} is not applicable{warnings}", step.subgoal)));
            }
            // What a logger records after the goal, a failure or a dead end teaches nothing.
            let Next::At(node) = self.add_state(task, &state) else { break };
            let candidate = self.candidate(node, &step.subgoal);
            if candidate.is_none() && before.has_beliefs() {
                before.check_call(&step.subgoal)?;
                self.episodes.extend((!moves.is_empty()).then_some(moves));
                return Ok(());
            }
            let ending = (number == episode.steps.len()).then_some(episode.end);
            let facts: Vec<Fact> = match (&step.scene, &step.facts) {
                (Some(scene), _) => {
                    scene.facts().filter(|fact| skills.changes(&fact.predicate)).cloned().collect()
                }
                (None, Some(facts)) => facts.clone(),
                (None, None) if ending == Some(End::Failure) => before.facts(&state),
                (None, None) => {
                    return Err(invalid(format!("step {number} has neither `facts` nor `scene`")));
                }
            };
            let scene = match belief_after(&mut filter, step, &before, episode)? {
                None => scene_after(step, &before, &facts, episode)?,
                belief => belief,
            };
            // A new scene may bring objects that the task before it does not know.
            let believed =
                scene.as_ref().filter(|_| before.has_beliefs()).and_then(|it| before.state_of(it).ok()?);
            let seen = match &scene {
                _ if believed.is_some() => believed,
                Some(scene) if before.has_numbers() => {
                    let moved = before.start_scene().with_facts(skills, facts.clone());
                    before.state_of(&moved.with_numbers(tracked_numbers(&before, scene))).ok().flatten()
                }
                Some(_) => before.state(&facts, &episode.place).ok().flatten(),
                None if before.has_numbers() => Some(state.clone()),
                None => before.state(&facts, &episode.place)?,
            };
            let Some(candidate) = candidate else {
                // No search takes such a try, so it has no risk to learn. If it changed anything, the episode starts anew.
                let from = (task, state);
                (task, state) = self.arrive(&before, (scene, seen, facts), from.0, loading, first)?;
                if (task, &state) != (from.0, &from.1) {
                    self.episodes.extend(
                        [&mut moves, &mut imagined]
                            .map(std::mem::take)
                            .into_iter()
                            .filter(|it| !it.is_empty()),
                    );
                }
                continue;
            };
            // No measured number is ever exact, so what was seen is taken for the nearest state with the same facts.
            let distance = |state: &State| seen.as_ref().and_then(|seen| distance(&before, state, seen));
            let outcomes = before.expected_successors(&state, self.nodes[node].subgoals[candidate])?;
            let to_unchanged = distance(&state);
            let mut to_outcomes = outcomes.iter().filter_map(|(outcome, _)| distance(outcome));
            let stated = to_outcomes.any(|own| to_unchanged.is_none_or(|other| own <= other));
            let unchanged = to_unchanged.is_some();
            let left =
                (task != first && !skills.has_controls() && !before.has_beliefs()).then(|| state.clone());
            (task, state) = self.arrive(&before, (scene, seen, facts), task, loading, first)?;
            let status = self.tasks[task].status(&state);
            let lost = |after: &State| matches!(before.status(after), Status::Failed | Status::DeadEnd);
            let told_only = step.scene.is_none() && step.facts.is_none();
            let stated_loss =
                outcomes.iter().filter(|outcome| lost(&outcome.0)).map(|outcome| outcome.1 as f32).sum();
            let fate = match ending {
                Some(End::Failure) if (told_only || before.has_beliefs()) && stated_loss > 0.0 => {
                    Fate::StatedLoss
                }
                _ if stated && matches!(status, Status::Failed | Status::DeadEnd) => Fate::StatedLoss,
                Some(End::Failure) if !stated || matches!(status, Status::Open | Status::Goal) => {
                    Fate::Failed
                }
                _ if stated => Fate::Stated,
                _ if status == Status::Failed => Fate::Failed,
                _ if unchanged => Fate::Unchanged,
                _ => Fate::Other,
            };
            let next = match ending {
                Some(End::Failure | End::DeadEnd) => Next::Lost,
                Some(End::Goal) if state.is_unsure() || !self.is_exact => Next::Won,
                _ => self.add_state(task, &state),
            };
            // The search imagines later states with the first scene's attributes, so learn those too.
            let twin = left.filter(|_| imagining).and_then(|left| {
                let twin = self.imagine(first, &before, &left, &step.subgoal, episode);
                imagining = twin.is_some();
                twin
            });
            let weight = if twin.is_some() { 0.5 } else { 1.0 };
            let real = Move { node, candidate, fate, stated_loss, next, episode: serial, weight };
            imagined.extend(twin.map(|(node, candidate)| Move { node, candidate, ..real }));
            moves.push(real);
        }
        if episode.end == End::Goal && self.is_exact && self.tasks[task].goal_chance(&state)? == 0.0 {
            return Err(invalid(
                "the episode ends with `goal`, but its facts fail first or do not meet the goal".into(),
            ));
        }
        self.episodes.extend([moves, imagined].into_iter().filter(|moves| !moves.is_empty()));
        Ok(())
    }

    /// The task and the state after a step of the task `before`, which is numbered `task`. The step showed any whole scene, any
    /// state of that task, and its facts. `first` is the episode's first task.
    fn arrive(
        &mut self,
        before: &Task,
        (scene, seen, facts): (Option<Scene>, Option<State>, Vec<Fact>),
        task: usize,
        loading: &Loading,
        first: usize,
    ) -> Result<(usize, State), Error> {
        if let (None, Some(seen)) = (&scene, seen) {
            return Ok((task, seen));
        }
        let mut scene = scene.unwrap_or_else(|| before.start_scene().with_facts(before.skills(), facts));
        scene.inherit_goal(before.start_scene());
        self.locate(before.skills(), &scene, loading, Some(self.families[first]))
    }

    /// The node and candidate for `state` of `real` and `subgoal` in an earlier task, if it can express them.
    fn imagine(
        &mut self,
        task: usize,
        real: &Task,
        state: &State,
        subgoal: &Fact,
        episode: &Episode,
    ) -> Option<(usize, usize)> {
        let (earlier, facts) = (&self.tasks[task], real.facts(state));
        let state = if earlier.has_numbers() {
            earlier.state_of(&earlier.scene_with(&facts, &real.numbers(state), &episode.place).ok()?)
        } else {
            earlier.state(&facts, &episode.place)
        };
        let state = state.ok()??;
        let Next::At(node) = self.add_state(task, &state) else { return None };
        Some((node, self.candidate(node, subgoal)?))
    }

    /// One task for each scene that an episode starts in.
    pub fn scenes(&self) -> Vec<usize> {
        (0..self.tasks.len()).filter(|&task| self.families[task] == task).collect()
    }

    /// Whether the log shows risk that the skills do not state: outcomes that they rule out, or losses five
    /// standard deviations more often than they allow.
    pub fn has_unstated_risk(&self) -> bool {
        let (mut excess, mut variance) = (0.0, 0.0);
        for step in self.moves() {
            excess += f64::from(step.fate == Fate::StatedLoss) - f64::from(step.stated_loss);
            variance += f64::from(step.stated_loss * (1.0 - step.stated_loss));
        }
        excess > 5.0 * variance.max(1.0).sqrt()
            || self.moves().any(|step| matches!(step.fate, Fate::Unchanged | Fate::Failed))
    }

    pub fn skill(&self, node: usize, candidate: usize) -> usize {
        let node = &self.nodes[node];
        self.tasks[node.task].subgoal_atom(node.subgoals[candidate]).symbol
    }

    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.episodes.iter().flatten()
    }
}

/// How far apart the numbers of two states are, if their facts are the same.
fn distance(task: &Task, one: &State, other: &State) -> Option<f64> {
    let gaps = task.number_atoms(one).zip(task.number_atoms(other)).map(|(a, b)| (a.1 - b.1).abs());
    let are_alike = match task.has_beliefs() {
        true => task.status(one) != Status::Failed && task.facts(one) == task.facts(other),
        false => task.are_alike(one, other, f64::INFINITY),
    };
    are_alike.then(|| gaps.filter(|gap| !gap.is_nan()).sum())
}

/// The belief after `step`, where facts are hidden. A scene with new confidences and no `saw` is a belief of its own.
fn belief_after(
    filter: &mut Option<Filter>,
    step: &Step,
    task: &Task,
    episode: &Episode,
) -> Result<Option<Scene>, Error> {
    let sight = match (&step.scene, &step.facts) {
        (Some(scene), _) => {
            let mut scene = scene.clone().with_numbers(step.numbers.clone());
            scene.inherit_goal(task.start_scene());
            if !filter
                .as_ref()
                .is_some_and(|it| step.saw.is_some() || it.is_unmoved_by(task.skills(), &scene))
            {
                *filter = Filter::of(task.skills(), &scene)?;
                return Ok(filter.as_ref().map(|filter| filter.belief().clone()));
            }
            scene.into()
        }
        (None, Some(facts)) => Sight::Facts(facts.clone(), step.numbers.clone()),
        (None, None) => return Ok(None),
    };
    let Some(filter) = filter else { return Ok(None) };
    filter.update(task, Some(&Tried { did: step.subgoal.clone(), saw: step.saw }), sight, &episode.place)?;
    Ok(Some(filter.belief().clone()))
}

/// The scene after `step`, if it gives one or gives numbers.
fn scene_after(step: &Step, task: &Task, facts: &[Fact], episode: &Episode) -> Result<Option<Scene>, Error> {
    Ok(match &step.scene {
        Some(scene) => Some(scene.clone().with_numbers(step.numbers.clone())),
        None if step.facts.is_some() && (task.has_numbers() || !step.numbers.is_empty()) => {
            Some(task.scene_with(facts, &step.numbers, &episode.place)?)
        }
        None => None,
    })
}

/// What `scene` has for the numbers that `task` holds in its states.
fn tracked_numbers(task: &Task, scene: &Scene) -> Numbers {
    task.number_terms().filter_map(|term| scene.number(&term).map(|number| (term, number))).collect()
}
