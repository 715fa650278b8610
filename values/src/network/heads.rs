//! The heads on a trunk: for the state, for each candidate, and the cheap terms.

use candle_core::{Result, Tensor};
use subgoal_learn::{Dense, Error, Weights};

use super::contacts::ContactHead;
use super::{CandidateBatch, Layout, StateBatch};

/// The columns of a candidate's outputs. The three from `SURVIVAL` are achieved, unchanged and failed. All are logits but
/// the detour.
pub(crate) const PRIOR: usize = 0;
pub(crate) const ADVANTAGE: usize = 1;
pub(crate) const DETOUR: usize = 2;
pub(crate) const SURVIVAL: usize = 3;
/// Where there are contacts: how far the trunk moves the odds of failing from what they say.
pub(crate) const SHIFT: usize = 6;
pub(crate) const CANDIDATE_OUTPUTS: usize = 8;

/// An untrained object adds a hazard of about `e` to the power of this.
const HAZARD_BIAS: f32 = -3.0;

type Built<T> = std::result::Result<T, Error>;

/// Several heads that each give a state's hazard, which is minus the logarithm of its value, and its steps to go. Both are
/// sums over objects, so they carry over to scenes larger than any seen in training.
#[derive(Clone, Debug)]
pub(super) struct StateHeads {
    /// The hidden layers of all heads, side by side.
    hidden: Dense,
    out: Dense,
    count: usize,
}

impl StateHeads {
    pub fn new(weights: &mut Weights, prefix: &str, [inputs, count, hidden]: [usize; 3]) -> Built<Self> {
        Ok(Self {
            hidden: weights.dense(&format!("{prefix}.state.hidden"), inputs, count * hidden, 1.4)?,
            out: weights.dense(&format!("{prefix}.state.out"), hidden, 2, 0.1)?,
            count,
        })
    }

    /// `[states, 2 * heads]`
    pub fn forward(&self, objects: &Tensor, batch: &StateBatch) -> Result<Tensor> {
        let rows = objects.dim(0)?;
        let hidden = self.hidden.relu(objects)?.reshape((rows * self.count, ()))?;
        let shares = self.out.of(&hidden).softplus(HAZARD_BIAS)?;
        batch.by_state.of(&shares.reshape((rows, ()))?).linear()
    }
}

/// The full head of a candidate.
#[derive(Clone, Debug)]
pub(super) struct CandidateHead {
    /// Its first layer in parts: for each argument, for the scene, and for the candidate's own row.
    first: Vec<Dense>,
    contacts: Option<ContactHead>,
    skills: usize,
    hidden: Dense,
    out: Dense,
}

impl CandidateHead {
    pub fn new(weights: &mut Weights, prefix: &str, layout: &Layout, width: usize) -> Built<Self> {
        let contacts = (layout.controls > 0).then(|| ContactHead::new(weights, layout, width)).transpose()?;
        let mut dense = |name: &str, inputs, outputs, gain| {
            weights.dense(&format!("{prefix}.{name}"), inputs, outputs, gain)
        };
        let runs = std::iter::repeat_n(width, layout.arguments + 1).chain([layout.candidate_width]);
        Ok(Self {
            contacts,
            skills: layout.skills.len(),
            first: dense("candidate.0", runs.clone().sum(), width, 1.4)?.split(runs)?,
            hidden: dense("candidate.1", width, width, 1.4)?,
            out: dense("candidate.out", width, CANDIDATE_OUTPUTS, 0.1)?,
        })
    }

    /// `[candidates, CANDIDATE_OUTPUTS]`
    pub fn forward(
        &self,
        objects: &Tensor,
        states: &StateBatch,
        candidates: &CandidateBatch,
    ) -> Result<Tensor> {
        let [for_arguments @ .., for_scene, for_own] = &self.first[..] else { unreachable!() };
        let table = for_arguments.iter().map(|layer| layer.linear(objects));
        let table: Vec<_> =
            table.chain([for_scene.linear(&states.mean_by_state(objects)?)]).collect::<Result<_>>()?;
        let table = Tensor::cat(&table, 0)?;
        let outputs = |from_contacts: Option<&Tensor>| {
            let first =
                for_own.of(&candidates.rows).plus_rows(&candidates.gather, &table).plus(from_contacts);
            self.out.linear(&self.hidden.relu(&first.relu()?)?)
        };
        let Some(contacts) = &self.contacts else { return outputs(None) };

        let (from_contacts, log_odds) = contacts.forward(states, candidates, self.skills)?;
        let outputs = outputs(Some(&from_contacts))?;
        let (achieved, shift) = (outputs.narrow(1, SURVIVAL, 1)?, outputs.narrow(1, SHIFT, 1)?);
        let failed = ((achieved + log_odds)? + shift)?;
        let rest = outputs.narrow(1, SHIFT, CANDIDATE_OUTPUTS - SHIFT)?;
        Tensor::cat(&[outputs.narrow(1, 0, SURVIVAL + 2)?, failed, rest], 1)
    }
}

/// The first stage. An object has a row of terms for each place in each skill, and a subgoal's row is the sum of its
/// arguments'. That gives its cheap score, and the learned sampler's proposal for its controls.
#[derive(Clone, Debug)]
pub(super) struct TermHead {
    hidden: Dense,
    out: Dense,
    width: usize,
}

impl TermHead {
    pub fn new(weights: &mut Weights, layout: &Layout, inputs: usize) -> Built<Self> {
        let width = Terms::of(layout).width();
        Ok(Self {
            hidden: weights.dense("terms.hidden", inputs, inputs, 1.4)?,
            out: weights.dense("terms.out", inputs, layout.slots() * width, 0.05)?,
            width,
        })
    }

    /// `[objects * slots, terms]`
    pub fn forward(&self, objects: &Tensor) -> Result<Tensor> {
        self.out.linear(&self.hidden.relu(objects)?)?.reshape(((), self.width))
    }
}

/// Where the columns of a row of terms start. The first is the cheap score, a logit among a state's subgoals. The rest
/// are there only if a skill has controls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub controls: usize,
}

impl Terms {
    /// The components of the mixture for where a draw starts.
    pub const COMPONENTS: usize = 4;

    /// The least standard deviations: of a start as a share of its range, and of the logarithm of a gap. Without them
    /// the sampler would narrow itself on its own draws.
    pub const LEAST_DEVIATIONS: [f64; 2] = [0.06, 0.3];

    /// What an output of 0 adds to those. An output is the logarithm of a factor on it.
    pub const FURTHER_DEVIATIONS: [f64; 2] = [0.2, 0.5];

    pub fn of(layout: &Layout) -> Self {
        Self { controls: layout.controls }
    }

    /// `[COMPONENTS]` logits.
    pub fn weights(self) -> usize {
        1
    }

    /// `[COMPONENTS, controls]`, measured from [`centre`](Self::centre).
    pub fn means(self) -> usize {
        self.weights() + Self::COMPONENTS
    }

    /// `[COMPONENTS, controls]`
    pub fn deviations(self) -> usize {
        self.means() + Self::COMPONENTS * self.controls
    }

    /// `[3, controls]`: the logit of a slide, and the mean and the deviation of its gap's logarithm.
    pub fn slides(self) -> usize {
        self.deviations() + Self::COMPONENTS * self.controls
    }

    pub fn width(self) -> usize {
        if self.controls == 0 { 1 } else { self.slides() + 3 * self.controls }
    }

    /// Where an untrained component lies. They start apart, or they would all learn the same.
    pub fn centre(self, component: usize, control: usize) -> f64 {
        match self.controls {
            1 => (component as f64 + 0.5) / Self::COMPONENTS as f64,
            _ if component >> (control % 2) & 1 == 0 => 0.25,
            _ => 0.75,
        }
    }
}
