//! What held-out demonstrations say of a fresh policy: its errors, how far to trust its chunks, and its gate's first threshold.

use rand::Rng;
use serde::Serialize;

use super::FlowPolicy;
use crate::moment::Moment;
use crate::monitor::first_threshold;
use crate::trust::Switch;
use crate::{Demonstration, Error, Policy, Trust};

/// The most steps that a chunk is drawn for.
const SCORED_FRAMES: usize = 2000;

/// What a policy was trained on, and how it does on demonstrations that it did not see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PolicyReport {
    /// Demonstrations in all.
    pub demonstrations: usize,
    /// Their control steps.
    pub frames: usize,
    /// The held-out steps that were scored. With none, the errors are empty or 0.
    pub held_out: usize,
    /// For each number of an action, the mean absolute error of a drawn chunk, in the action's own units.
    pub action_errors: Vec<f32>,
    /// The held-out steps on which the done signal was wrong.
    pub done_errors: usize,
    /// The actions that are run from a chunk, unless told otherwise.
    pub trusted_actions: usize,
    /// The places in an action of the numbers that are switches, such as a gripper's.
    pub switches: Vec<usize>,
    /// The gate's first threshold. With too few held-out steps there is none.
    pub threshold: Option<f32>,
}

/// Scores `policy`, and sets how it is to be run.
pub(super) fn score(
    policy: &mut FlowPolicy,
    demonstrations: &[Demonstration],
    [lessons, held_out]: [&[Moment]; 2],
    rng: &mut impl Rng,
) -> Result<PolicyReport, Error> {
    let frames = Vec::from_iter(demonstrations.iter().flat_map(|demonstration| &demonstration.frames));
    // Even the steps that it learned from show how fast a chunk goes stale, if less than others would.
    let scored = if held_out.is_empty() { lessons } else { held_out };
    let scored = &scored[..scored.len().min(SCORED_FRAMES)];
    let draw = |moment: &Moment| {
        Ok(policy.draw(&moment.frame().observation, 1, rng.random())?.chunks.remove(0).actions)
    };
    let chunks = scored.iter().map(draw).collect::<Result<Vec<_>, _>>().map_err(Error::Policy)?;
    let trust = Trust::new(&staleness(policy, scored, &chunks), Switch::all(&frames));
    let mut report = PolicyReport {
        demonstrations: demonstrations.len(),
        frames: frames.len(),
        held_out: scored.len().min(held_out.len()),
        action_errors: Vec::new(),
        done_errors: 0,
        trusted_actions: trust.actions(),
        switches: trust.switches().collect(),
        threshold: first_threshold(&policy.monitor(), held_out, rng)?,
    };
    for (moment, chunk) in held_out.iter().zip(&chunks) {
        let frame = moment.frame();
        report.done_errors +=
            usize::from((policy.done(&frame.observation).map_err(Error::Policy)? > 0.5) != frame.done);
        report.action_errors.resize(frame.action.len(), 0.0);
        for (drawn, shown) in chunk.iter().zip(moment.actions(chunk.len())) {
            for (error, (drawn, shown)) in report.action_errors.iter_mut().zip(drawn.iter().zip(shown)) {
                *error += (drawn - shown).abs() / (chunk.len() * chunks.len()) as f32;
            }
        }
    }
    (policy.usage.trust, policy.usage.first_threshold) = (Some(trust), report.threshold);
    Ok(report)
}

/// For each place in a chunk, how much further its action is from the demonstrator's than that of a chunk drawn at that very step.
/// `chunks` were drawn for `moments`, which run through one demonstration after another.
fn staleness(policy: &FlowPolicy, moments: &[Moment], chunks: &[Vec<Vec<f32>>]) -> Vec<f32> {
    let scales = &policy.parts.manifest.scales;
    let error = |action: &[f32], moment: &Moment| {
        let [drawn, shown] =
            [action, &moment.frame().action].map(|it| scales.encode_action(it, &moment.frame().observation));
        drawn.zip(shown).map(|(drawn, shown)| (drawn - shown).abs()).sum::<f32>() / action.len() as f32
    };
    let fresh = Vec::from_iter(chunks.iter().zip(moments).map(|(chunk, moment)| error(&chunk[0], moment)));
    let at = |place: usize| {
        let later = moments.iter().enumerate().filter(|(_, moment)| moment.at >= place);
        let excesses = later.map(|(now, moment)| error(&chunks[now - place][place], moment) - fresh[now]);
        let (sum, count) = excesses.fold((0.0, 0.0), |(sum, count), excess| (sum + excess, count + 1.0));
        // No demonstration is so long, so nothing vouches for that place.
        if count == 0.0 { f32::INFINITY } else { sum / count }
    };
    (0..policy.parts.manifest.horizon).map(at).collect()
}
