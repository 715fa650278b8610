//! The rounds of messages that turn a state's rows into a description of each object.

use candle_core::{Result, Tensor};
use subgoal_learn::{Dense, Error, Weights};

use super::{Layout, Size, StateBatch};

#[derive(Clone, Debug)]
struct Round {
    send: Dense,
    pair: Dense,
    scene: Dense,
    mix: Dense,
    update: Dense,
}

#[derive(Clone, Debug)]
pub(super) struct Trunk {
    embed: Dense,
    rounds: Vec<Round>,
}

impl Trunk {
    pub fn new(
        weights: &mut Weights,
        prefix: &str,
        layout: &Layout,
        size: Size,
    ) -> std::result::Result<Self, Error> {
        let width = size.width;
        let mut dense = |name: &str, inputs, outputs, gain| {
            weights.dense(&format!("{prefix}.{name}"), inputs, outputs, gain)
        };
        let round = |round: usize| {
            Ok(Round {
                send: dense(&format!("{round}.send"), width, 2 * width, 0.7)?,
                pair: dense(&format!("{round}.pair"), layout.pair_width, width, 2.0)?,
                scene: dense(&format!("{round}.scene"), width, width, 0.5)?,
                mix: dense(&format!("{round}.mix"), 2 * width, width, 1.4)?,
                update: dense(&format!("{round}.update"), width, width, 0.4)?,
            })
        };
        let rounds = (0..size.rounds).map(round).collect::<std::result::Result<_, Error>>()?;
        Ok(Self { rounds, embed: dense("embed", layout.object_width, width, 1.4)? })
    }

    /// `[objects, width]`
    pub fn forward(&self, batch: &StateBatch) -> Result<Tensor> {
        let mut objects = self.embed.linear(&batch.objects)?;
        for round in &self.rounds {
            let scene = round.scene.linear(&batch.mean_by_state(&objects)?)?;
            let heard = match &batch.pairs {
                Some(pairs) => {
                    let (halves, pairs) = (round.send.linear(&objects)?, round.pair.of(pairs));
                    batch.wiring.pass(&halves, pairs, (&batch.to_objects, &scene))?
                }
                None => batch.to_objects.of(&scene).linear()?,
            };
            objects =
                round.update.of(&round.mix.of_both(&objects, &heard).relu()?).plus(&objects).linear()?;
        }
        Ok(objects)
    }
}
