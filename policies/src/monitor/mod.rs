//! SV-VLA's gate: a small network says what action is due, and the chunk is held against that.

use subgoal_engine::BoxError;

use super::{FlowPolicy, Manifest};
use crate::{Check, Monitor, Observation};

/// A chunk that is only this many steps early or late is still on course.
const SLACK: usize = 3;

/// An input that the monitor goes without. Training hides each now and then, so one network serves for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blind {
    /// The plan's context: what the chunk was drawn for, how it starts, and how far it has run.
    Context,
    /// The observation now.
    Observation,
}

/// The monitor of a [`FlowPolicy`].
#[derive(Clone, Debug)]
pub struct FlowMonitor {
    policy: FlowPolicy,
    blind: Option<Blind>,
}

impl FlowMonitor {
    pub(super) fn new(policy: FlowPolicy) -> Self {
        Self { policy, blind: None }
    }

    /// The same monitor without one of its inputs.
    #[cfg(feature = "ablations")]
    pub fn blind(self, blind: Blind) -> Self {
        Self { blind: Some(blind), ..self }
    }
}

/// A chunk in mid-run, as far as the monitor sees it.
pub(super) struct Sight<'a> {
    pub now: &'a Observation,
    pub then: &'a Observation,
    pub first_action: &'a [f32],
    pub step: usize,
    pub blind: Option<Blind>,
}

impl<'a> Sight<'a> {
    pub fn encode(&self, manifest: &Manifest, row: &mut Vec<f32>) {
        let start = row.len();
        manifest.scales.encode(self.now, row);
        let middle = row.len();
        manifest.scales.encode(self.then, row);
        row.extend(manifest.scales.encode_action(self.first_action, self.then));
        row.push(4.0 * self.step as f32 / manifest.horizon as f32);
        match self.blind {
            Some(Blind::Observation) => row[start..middle].fill(0.0),
            Some(Blind::Context) => row[middle..].fill(0.0),
            None => {}
        }
    }

    /// The observation whose origin the reference action is measured from.
    pub fn frame(&self) -> &'a Observation {
        if self.blind == Some(Blind::Observation) { self.then } else { self.now }
    }
}

impl Monitor for FlowMonitor {
    /// The mean absolute difference from the reference action, in the network's own units.
    fn gap(&mut self, Check { now, then, chunk, step }: Check) -> Result<f32, BoxError> {
        let parts = &*self.policy.parts;
        let scales = &parts.manifest.scales;
        scales.check(now)?;
        scales.check(then)?;
        let sight = Sight {
            now,
            then,
            first_action: chunk.actions.first().ok_or("the chunk is empty")?,
            step,
            blind: self.blind,
        };
        let mut row = Vec::new();
        sight.encode(&parts.manifest, &mut row);
        let reference =
            parts.networks.monitor.forward(&self.policy.row(row)?)?.flatten_all()?.to_vec1::<f32>()?;
        let gaps =
            chunk.actions.iter().take(step + SLACK + 1).skip(step.saturating_sub(SLACK)).map(|action| {
                scales
                    .encode_action(action, sight.frame())
                    .zip(&reference)
                    .map(|(due, wanted)| (due - wanted).abs())
                    .sum::<f32>()
            });
        Ok(gaps.fold(f32::INFINITY, f32::min) / reference.len() as f32)
    }
}
