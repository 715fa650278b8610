//! How long the agent keeps at things: retries, the verifier's refusals, and the limit on replans.

use subgoal_engine::{Bans, Odds};

use crate::{Acting, Plan};

/// The agent keeps trying until, if the model is right, as long a run of bad luck has less than this probability.
const BAD_LUCK: f64 = 1e-4;

/// The tries that a subgoal gets where the model expects no idle one.
const FEWEST_TRIES: usize = 3;

/// From this probability on, an idle try is a skill's ordinary way.
const EXPECTED_IDLE: f64 = 0.1;

/// The most tries at one subgoal, and the most replans of each kind that the limit lets off.
const MOST_TRIES: usize = 1000;

/// The verifier's refusals take no step, so those of this many subgoals in one scene count as one replan.
const REFUSALS_AS_ONE: usize = 8;

/// In one scene this many subgoals may prove idle, beyond the tries that one gets, before going on to another counts as a
/// replan. With controls there is always another, and none of them ever runs out of tries.
const OTHER_WAYS: usize = 8;

/// The tries after which a mishap of probability `chance`, in every one of them, is no longer bad luck.
fn tries_to_outlast(chance: f64) -> usize {
    if chance >= 1.0 { MOST_TRIES } else { ((BAD_LUCK.ln() / chance.ln()).ceil() as usize).min(MOST_TRIES) }
}

/// The tries that a subgoal gets before it is given up.
fn tries(acting: &Acting, odds: Odds) -> usize {
    match acting.retries {
        Some(retries) => retries.saturating_add(1),
        None => tries_to_outlast(odds.idle).max(FEWEST_TRIES),
    }
}

/// The probability that an agent that acts so reaches the goal by `plan`. The search's value assumes endless
/// retries, and a new plan after any other outcome than the predicted one. Giving up counts as losing, though a new
/// plan may get round it, so under a cap on retries this errs low.
pub(super) fn prediction<Subgoal, Scene>(acting: &Acting, plan: &Plan<Subgoal, Scene>) -> f64 {
    let never_gives_up: f64 =
        plan.odds.iter().map(|&it| 1.0 - it.idle.powf(tries(acting, it) as f64)).product();
    let as_predicted: f64 = plan.odds.iter().map(|it| (1.0 - it.astray - it.lost).max(0.0)).product();
    let recovers = acting.replan && acting.replans > 0;
    let value = if !recovers && as_predicted < plan.value { as_predicted } else { plan.value };
    value * never_gives_up
}

/// The rules on retries and refusals. All but the subgoals given up are forgotten when the scene changes.
pub(super) struct Patience<Subgoal> {
    /// Anywhere, the subgoals whose tries ran out. Here, those that the verifier has refused.
    bans: Bans<Subgoal>,
    /// The subgoal of each try that changed nothing.
    idle: Vec<Subgoal>,
    /// How many different subgoals those are.
    idle_ways: usize,
    /// How often the refused subgoals have had another chance.
    pardons: usize,
    /// Whether the verifier found a harmless chunk for one of them.
    has_harmless_refusal: bool,
    /// Whether the policy's disagreement has had its search.
    has_doubted: bool,
}

impl<Subgoal: Clone + PartialEq> Patience<Subgoal> {
    pub fn new() -> Self {
        Self {
            bans: Bans::default(),
            idle: Vec::new(),
            idle_ways: 0,
            pardons: 0,
            has_harmless_refusal: false,
            has_doubted: false,
        }
    }

    pub fn bans(&self) -> &Bans<Subgoal> {
        &self.bans
    }

    pub fn scene_changed(&mut self) {
        let given_up = std::mem::take(&mut self.bans.anywhere);
        *self = Self::new();
        self.bans.anywhere = given_up;
    }

    /// Notes a try that changed nothing, and returns whether the subgoal may have another. It is not given up while
    /// that `is_in_doubt`, because what the try was to change is out of sight.
    pub fn may_retry(&mut self, subgoal: &Subgoal, odds: Odds, is_in_doubt: bool, acting: &Acting) -> bool {
        self.idle_ways += usize::from(!self.idle.contains(subgoal));
        self.idle.push(subgoal.clone());
        self.idle_tries(subgoal) < if is_in_doubt { MOST_TRIES } else { tries(acting, odds) }
    }

    /// Whether the subgoal's idle tries are more than the model expected, so that the same again is no remedy. Under
    /// a cap on retries, expected ones all stay alike, as the prediction assumes.
    pub fn is_stalled(&self, subgoal: &Subgoal, odds: Odds, acting: &Acting) -> bool {
        let idle_tries = self.idle_tries(subgoal);
        let is_half_spent = acting.retries.is_none() && 2 * idle_tries >= tries(acting, odds);
        idle_tries > 0 && (odds.idle < EXPECTED_IDLE || is_half_spent)
    }

    /// Whether `subgoal` has just been idle for the first time, after too many others.
    pub fn is_casting_about(&self, subgoal: &Subgoal, odds: Odds, acting: &Acting) -> bool {
        self.idle_tries(subgoal) == 1 && self.idle_ways > tries(acting, odds).saturating_add(OTHER_WAYS)
    }

    fn idle_tries(&self, subgoal: &Subgoal) -> usize {
        self.idle.iter().filter(|&tried| tried == subgoal).count()
    }

    pub fn give_up(&mut self, subgoal: Subgoal) {
        self.bans.anywhere.push(subgoal);
    }

    /// The policy's disagreement earns one search in a scene. After that its chunks run.
    pub fn may_doubt(&self) -> bool {
        !self.has_doubted
    }

    pub fn doubt(&mut self) {
        self.has_doubted = true;
    }

    pub fn refuse(&mut self, subgoal: Subgoal, is_harmless: bool) {
        self.bans.here.push(subgoal);
        self.has_harmless_refusal |= is_harmless;
    }

    pub fn has_harmless_refusal(&self) -> bool {
        self.has_harmless_refusal
    }

    /// Whether the last refusal is one of a run that has already counted as a replan.
    pub fn is_repeated_refusal(&self) -> bool {
        let refused = self.bans.here.len();
        let is_first = refused == 1 && self.pardons == 0;
        !is_first && refused <= REFUSALS_AS_ONE
    }

    /// Gives the refused subgoals new draws, as often as a subgoal is retried. Returns whether it did.
    pub fn pardon(&mut self, acting: &Acting) -> bool {
        let most = (tries(acting, Odds::default()) - 1).max(1);
        if self.bans.here.is_empty() || self.pardons >= most {
            return false;
        }
        self.pardons += 1;
        self.bans.here.clear();
        true
    }

    /// After a pardon, a chunk that the verifier only doubts runs all the same.
    pub fn insists(&self) -> bool {
        self.pardons > 0
    }
}

/// Why the agent searched again, as far as the limit on replans cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Occasion {
    /// It is about to try again in the same scene. [`Patience`] bounds these.
    Retry,
    /// A subgoal was given up or refused, or is one of many that changed nothing.
    Obstacle,
    /// It took a random subgoal.
    Exploring,
    /// The scene has changed. It is new if the episode has not been in it before.
    Moved { is_new: bool },
}

/// The limit on replans. It counts only those that suggest that the episode is going nowhere.
#[derive(Default)]
pub(super) struct Allowance {
    counted: usize,
    /// The length of the last plan, if it reached the goal.
    steps_to_go: Option<usize>,
    /// The setbacks that the plans so far foresee, and those that have come.
    foreseen: usize,
    setbacks: usize,
    /// The replans that had no whole plan to measure progress by.
    unmeasured: usize,
}

impl Allowance {
    pub fn is_spent(&self, acting: &Acting) -> bool {
        self.counted >= acting.replans
    }

    /// Takes note of a plan, and counts the replan that found it unless there is an excuse.
    pub fn note<Subgoal, Scene>(&mut self, plan: &Plan<Subgoal, Scene>, occasion: Option<Occasion>) {
        let before = self.steps_to_go;
        self.steps_to_go = plan.is_complete.then_some(plan.steps.len());
        let is_excused = match occasion {
            None | Some(Occasion::Retry) => true,
            Some(Occasion::Obstacle) => false,
            Some(Occasion::Exploring) => take_one(&mut self.unmeasured, MOST_TRIES),
            Some(Occasion::Moved { is_new }) => {
                let is_progress = match (self.steps_to_go, before) {
                    (Some(now), Some(before)) => now < before,
                    _ => is_new && take_one(&mut self.unmeasured, MOST_TRIES),
                };
                is_progress || take_one(&mut self.setbacks, self.foreseen)
            }
        };
        self.counted += usize::from(!is_excused);

        let stays_on_course: f64 = plan.odds.iter().map(|odds| 1.0 - odds.astray).product();
        self.foreseen = self.foreseen.max(tries_to_outlast(1.0 - stays_on_course));
    }
}

/// Counts one more, and returns whether that is still within `most`.
fn take_one(taken: &mut usize, most: usize) -> bool {
    *taken += 1;
    *taken <= most
}
