//! The first layer of the candidates' head. A scene has far fewer objects than candidates, so each object's share
//! of that layer is computed once, and a candidate only adds up the shares of its arguments.

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor};
use subgoal_learn::{Pattern, Sparse, floats, vectorised};

use super::Candidates;

/// Each candidate's rows of the table, which has the objects once for each place among the arguments, and then
/// the states.
pub(super) fn pattern(candidates: &Candidates, layout: &super::Layout) -> Pattern {
    let objects = candidates.objects;
    let mut rows = Vec::with_capacity(candidates.arguments.len() + candidates.owners.len());
    for (arguments, state) in candidates.arguments.chunks_exact(layout.arguments).zip(&candidates.owners) {
        for (place, row) in arguments.iter().chain([state]).enumerate() {
            rows.push(row + (place * objects) as u32);
        }
    }
    Pattern::regular(rows, layout.arguments + 1, layout.arguments * objects + candidates.states)
}

/// For each candidate, some rows of a table.
#[derive(Clone)]
pub(crate) struct Gather(pub Sparse);

impl Gather {
    /// The ReLU of each row of `own` `[candidates, width]` plus its rows of `table`.
    pub fn add(&self, table: &Tensor, own: &Tensor) -> Result<Tensor> {
        if table.device().is_cpu() { table.apply_op2(own, self.clone()) } else { self.plain(table, own) }
    }

    fn plain(&self, table: &Tensor, own: &Tensor) -> Result<Tensor> {
        (self.0.multiply(table)? + own)?.relu()
    }
}

impl CustomOp2 for Gather {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn cpu_fwd(
        &self,
        table: &CpuStorage,
        table_layout: &Layout,
        own: &CpuStorage,
        own_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let (table, width) = (floats(table, table_layout)?, own_layout.shape().dims2()?.1);
        let mut out = floats(own, own_layout)?.to_vec();
        vectorised(
            #[inline(always)]
            || {
                for (sums, rows) in out.chunks_exact_mut(width).zip(self.0.pattern().rows()) {
                    for &row in rows {
                        sums.iter_mut()
                            .zip(&table[row as usize * width..])
                            .for_each(|(sum, share)| *sum += share);
                    }
                    sums.iter_mut().for_each(|sum| *sum = if *sum < 0.0 { 0.0 } else { *sum });
                }
            },
        );
        Ok((CpuStorage::F32(out), own_layout.shape().clone()))
    }

    fn bwd(
        &self,
        table: &Tensor,
        _: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let for_own = (gradient.detach() * output.detach().sign()?)?;
        let (slopes, width) = (for_own.flatten_all()?.to_vec1::<f32>()?, table.dim(1)?);
        let mut for_table = vec![0.0_f32; table.elem_count()];
        for (slopes, rows) in slopes.chunks_exact(width).zip(self.0.pattern().rows()) {
            for &row in rows {
                for_table[row as usize * width..]
                    .iter_mut()
                    .zip(slopes)
                    .for_each(|(sum, slope)| *sum += slope);
            }
        }
        Ok((Some(Tensor::from_vec(for_table, table.shape(), table.device())?), Some(for_own)))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::network::testing::{assert_same, wavy};

    #[test]
    fn the_fused_gather_matches_the_plain_one_and_so_do_its_gradients() -> Result<()> {
        let (table, own, pattern) =
            (wavy(4, 5)?, wavy(3, 5)?, Pattern::regular(vec![0, 3, 1, 1, 3, 2], 2, 4));
        let [uploaded] = subgoal_learn::upload([pattern.part()], &Device::Cpu)?;
        let gather = Gather(Sparse::new(pattern, uploaded)?);
        assert_same([gather.add(&table, &own)?, gather.plain(&table, &own)?], [&table, &own])
    }
}
