use candle_core::{Result, Tensor};
use subgoal_learn::{Dense, Error, Weights};

/// Two hidden layers and an output.
#[derive(Clone, Debug)]
pub(crate) struct Small([Dense; 3]);

impl Small {
    pub fn new(
        weights: &mut Weights,
        name: &str,
        [inputs, hidden, outputs]: [usize; 3],
        gain: f32,
    ) -> std::result::Result<Self, Error> {
        let mut layer =
            |number, inputs, outputs, gain| weights.dense(&format!("{name}.{number}"), inputs, outputs, gain);
        Ok(Self([
            layer(0, inputs, hidden, 1.4)?,
            layer(1, hidden, hidden, 1.4)?,
            layer(2, hidden, outputs, gain)?,
        ]))
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        self.0[2].linear(&self.0[1].relu(&self.0[0].relu(input)?)?)
    }
}
