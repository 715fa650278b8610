//! One round of messages between related objects.

use std::sync::Arc;

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor};
use subgoal_learn::{Part, floats};

/// Who sends to whom. Each receiver gets the sum of `relu(sender's part + receiver's part + pair's part)`
/// over the square root of its number of senders.
#[derive(Clone)]
pub(crate) struct Wiring {
    ends: Arc<[[u32; 2]]>,
    /// For each object, what its sum is multiplied by.
    scales: Arc<[f32]>,
}

impl Wiring {
    pub fn new(ends: &[[u32; 2]], objects: usize) -> Self {
        let mut senders = vec![0.0_f32; objects];
        ends.iter().for_each(|&[_, to]| senders[to as usize] += 1.0);
        Self {
            ends: ends.into(),
            scales: senders.into_iter().map(|count| count.max(1.0).sqrt().recip()).collect(),
        }
    }

    /// What the device needs of it: each pair's sender and receiver, and `[objects, 1]` scales.
    pub fn parts(&self) -> [Part; 3] {
        let side = |side: usize| Part::Indices(self.ends.iter().map(|ends| ends[side]).collect());
        [side(0), side(1), Part::Rows(self.scales.len(), self.scales.to_vec())]
    }

    /// From `objects` `[objects, 2 * width]`, the sender's part first, and `pairs` `[pairs, width]`, to
    /// `[objects, width]`. `uploaded` are its [`parts`](Self::parts).
    pub fn pass(&self, uploaded: &[Tensor; 3], objects: &Tensor, pairs: &Tensor) -> Result<Tensor> {
        if objects.device().is_cpu() {
            objects.apply_op2(pairs, self.clone())
        } else {
            plain(uploaded, objects, pairs)
        }
    }

    /// For each pair: its ends, and its message before the ReLU.
    fn sums<'a>(
        &'a self,
        objects: &'a [f32],
        pairs: &'a [f32],
        width: usize,
    ) -> impl Iterator<Item = ([usize; 2], impl Iterator<Item = f32>)> {
        self.ends.iter().zip(pairs.chunks_exact(width)).map(move |(ends, pair)| {
            let [from, to] = ends.map(|end| end as usize);
            let (sender, receiver) =
                (&objects[2 * from * width..][..width], &objects[(2 * to + 1) * width..][..width]);
            (
                [from, to],
                sender
                    .iter()
                    .zip(receiver)
                    .zip(pair)
                    .map(|((sender, receiver), pair)| sender + receiver + pair),
            )
        })
    }
}

fn plain([senders, receivers, scales]: &[Tensor; 3], objects: &Tensor, pairs: &Tensor) -> Result<Tensor> {
    let width = pairs.dim(1)?;
    let part = |start, indices| objects.narrow(1, start, width)?.contiguous()?.index_select(indices, 0);
    let messages = ((part(0, senders)? + part(width, receivers)?)? + pairs)?.relu()?;
    let sums = Tensor::zeros((scales.dim(0)?, width), pairs.dtype(), pairs.device())?;
    sums.index_add(receivers, &messages, 0)?.broadcast_mul(scales)
}

impl CustomOp2 for Wiring {
    fn name(&self) -> &'static str {
        "messages"
    }

    fn cpu_fwd(
        &self,
        objects: &CpuStorage,
        object_layout: &Layout,
        pairs: &CpuStorage,
        pair_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let width = pair_layout.shape().dims2()?.1;
        let mut out = vec![0.0; self.scales.len() * width];
        for ([_, to], sums) in self.sums(floats(objects, object_layout)?, floats(pairs, pair_layout)?, width)
        {
            let scale = self.scales[to];
            out[to * width..][..width]
                .iter_mut()
                .zip(sums)
                .for_each(|(out, sum)| *out += scale * if sum < 0.0 { 0.0 } else { sum });
        }
        Ok((CpuStorage::F32(out), (self.scales.len(), width).into()))
    }

    fn bwd(
        &self,
        objects: &Tensor,
        pairs: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let flat = |tensor: &Tensor| tensor.detach().flatten_all()?.to_vec1::<f32>();
        let (object_parts, pair_parts, gradient, width) =
            (flat(objects)?, flat(pairs)?, flat(gradient)?, pairs.dim(1)?);
        let (mut for_objects, mut for_pairs) =
            (vec![0.0_f32; object_parts.len()], vec![0.0_f32; pair_parts.len()]);
        for (([from, to], sums), slopes) in
            self.sums(&object_parts, &pair_parts, width).zip(for_pairs.chunks_exact_mut(width))
        {
            let scale = self.scales[to];
            for ((slope, sum), &onward) in slopes.iter_mut().zip(sums).zip(&gradient[to * width..][..width]) {
                *slope = if sum > 0.0 { scale * onward } else { 0.0 };
            }
            for part in [2 * from, 2 * to + 1] {
                for_objects[part * width..][..width]
                    .iter_mut()
                    .zip(&*slopes)
                    .for_each(|(total, slope)| *total += slope);
            }
        }
        let shaped =
            |numbers, like: &Tensor| Tensor::from_vec(numbers, like.shape(), like.device()).map(Some);
        Ok((shaped(for_objects, objects)?, shaped(for_pairs, pairs)?))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::network::testing::{assert_same, wavy};

    #[test]
    fn fused_messages_match_the_plain_ones_and_so_do_their_gradients() -> Result<()> {
        let (objects, pairs) = (wavy(4, 10)?, wavy(5, 5)?);
        let wiring = Wiring::new(&[[0, 1], [2, 1], [1, 0], [2, 2], [3, 1]], 4);
        let uploaded = subgoal_learn::upload(wiring.parts(), &Device::Cpu)?;
        assert_same(
            [wiring.pass(&uploaded, &objects, &pairs)?, plain(&uploaded, &objects, &pairs)?],
            [&objects, &pairs],
        )
    }
}
