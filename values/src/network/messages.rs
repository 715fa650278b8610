//! One round of messages between related objects.

use std::sync::Arc;

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor};
use subgoal_learn::{Part, Pattern, Sparse, Sum, floats, vectorised};

/// Who sends to whom, before it is on the device.
pub(super) struct Links {
    fused: Fused,
    /// `[pairs, 2 * objects]`: each pair's sender's part and receiver's part.
    ends: Pattern,
    /// `[objects, pairs]`: the messages that each object receives.
    received: Pattern,
}

impl Links {
    pub fn new(ends: &[[u32; 2]], objects: usize) -> Self {
        let received = Pattern::regular(ends.iter().map(|&[_, to]| to).collect(), 1, objects).transposed();
        let scales = received.rows().map(|senders| (senders.len().max(1) as f32).sqrt().recip()).collect();
        let halves = ends.iter().flat_map(|&[from, to]| [2 * from, 2 * to + 1]).collect();
        Self {
            fused: Fused { ends: ends.into(), scales },
            ends: Pattern::regular(halves, 2, 2 * objects),
            received,
        }
    }

    /// What the device needs of it.
    pub fn parts(&self) -> [Part; 3] {
        let scales = &self.fused.scales;
        [self.ends.part(), self.received.part(), Part::Rows(scales.len(), scales.to_vec())]
    }
}

/// [`Links`] on the device. Each receiver gets the sum of `relu(sender's part + receiver's part + pair's part)`
/// over the square root of its number of senders.
pub(super) struct Wiring {
    fused: Fused,
    ends: Sparse,
    received: Sparse,
    /// `[objects, 1]`
    scales: Tensor,
}

impl Wiring {
    /// The tensors are the uploaded [`Links::parts`].
    pub fn new(links: Links, [ends, received, scales]: [Tensor; 3]) -> Result<Self> {
        Ok(Self {
            fused: links.fused,
            ends: Sparse::new(links.ends, ends)?,
            received: Sparse::new(links.received, received)?,
            scales,
        })
    }

    /// From `objects` `[objects, 2 * width]`, the sender's part first, and `pairs` `[pairs, width]`, to
    /// `[objects, width]`. Each object also gets its row of the `scene`'s table.
    pub fn pass(&self, objects: &Tensor, pairs: Sum, scene: (&Sparse, &Tensor)) -> Result<Tensor> {
        if !objects.device().is_cpu() {
            return self.by_sums(objects, pairs, scene);
        }
        scene.0.of(scene.1).plus(&objects.apply_op2(&pairs.linear()?, self.fused.clone())?).linear()
    }

    fn by_sums(&self, objects: &Tensor, pairs: Sum, scene: (&Sparse, &Tensor)) -> Result<Tensor> {
        let halves = objects.reshape(((), scene.1.dim(1)?))?;
        let messages = pairs.plus_rows(&self.ends, &halves).relu()?;
        self.received.scaled(&messages, &self.scales).plus_rows(scene.0, scene.1).linear()
    }
}

/// The whole round in one pass, on the processor.
#[derive(Clone)]
struct Fused {
    ends: Arc<[[u32; 2]]>,
    /// For each object, what its sum is multiplied by.
    scales: Arc<[f32]>,
}

impl Fused {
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

impl CustomOp2 for Fused {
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
        let (objects, pairs) = (floats(objects, object_layout)?, floats(pairs, pair_layout)?);
        vectorised(
            #[inline(always)]
            || {
                for ([_, to], sums) in self.sums(objects, pairs, width) {
                    let scale = self.scales[to];
                    out[to * width..][..width]
                        .iter_mut()
                        .zip(sums)
                        .for_each(|(out, sum)| *out += scale * if sum < 0.0 { 0.0 } else { sum });
                }
            },
        );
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
    use candle_core::{Device, Var};
    use subgoal_learn::upload;

    use super::*;

    #[test]
    fn fused_messages_match_those_by_sums_and_so_do_their_gradients() -> Result<()> {
        let wavy = |rows: usize, width: usize| {
            let numbers = (0..rows * width).map(|at| (at as f32 * 1.7 + 0.3).sin());
            Var::from_vec(numbers.collect(), (rows, width), &Device::Cpu)
        };
        let each = |rows: Vec<u32>, count: usize| {
            let pattern = Pattern::regular(rows, 1, count);
            let [uploaded] = upload([pattern.part()], &Device::Cpu)?;
            Sparse::new(pattern, uploaded)
        };
        let (objects, pairs, scenes) = (wavy(4, 10)?, wavy(5, 5)?, wavy(2, 5)?);
        let (in_turn, owners) = (each((0..5).collect(), 5)?, each(vec![0, 0, 0, 1], 2)?);
        let links = Links::new(&[[0, 1], [2, 1], [1, 0], [2, 2], [3, 1]], 4);
        let uploaded = upload(links.parts(), &Device::Cpu)?;
        let wiring = Wiring::new(links, uploaded)?;
        let [fused, by_sums] = [Wiring::pass, Wiring::by_sums].map(|pass| {
            let output = pass(&wiring, &objects, in_turn.of(&pairs), (&owners, &scenes)).unwrap();
            let slopes = output.sqr().unwrap().sum_all().unwrap().backward().unwrap();
            [slopes.get(&objects).unwrap().clone(), slopes.get(&pairs).unwrap().clone(), output]
        });
        for (fused, by_sums) in fused.iter().zip(&by_sums) {
            assert!(by_sums.abs()?.max_all()?.to_scalar::<f32>()? > 0.1);
            assert!((fused - by_sums)?.abs()?.max_all()?.to_scalar::<f32>()? < 1e-5);
        }
        Ok(())
    }
}
