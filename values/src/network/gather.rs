//! The first layer of the candidates' head. A scene has far fewer objects than candidates, so each object's share
//! of that layer is computed once, and a candidate only adds up the shares of its arguments.

use std::sync::Arc;

use candle_core::{CpuStorage, CustomOp2, Layout, Result, Shape, Tensor};
use subgoal_learn::{Part, floats};

/// For each candidate, equally many rows of a table.
#[derive(Clone)]
pub(crate) struct Gather {
    rows: Arc<[u32]>,
    each: usize,
}

impl Gather {
    pub fn new(rows: Vec<u32>, each: usize) -> Self {
        Self { rows: rows.into(), each }
    }

    /// What the device needs of it.
    pub fn part(&self) -> Part {
        Part::Indices(self.rows.to_vec())
    }

    /// The ReLU of each row of `own` `[candidates, width]` plus its rows of `table`. `uploaded` is its
    /// [`part`](Self::part).
    pub fn add(&self, uploaded: &Tensor, table: &Tensor, own: &Tensor) -> Result<Tensor> {
        if table.device().is_cpu() {
            table.apply_op2(own, self.clone())
        } else {
            self.plain(uploaded, table, own)
        }
    }

    fn plain(&self, uploaded: &Tensor, table: &Tensor, own: &Tensor) -> Result<Tensor> {
        (table.index_select(uploaded, 0)?.reshape((own.dim(0)?, self.each, ()))?.sum(1)? + own)?.relu()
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
        for (sums, rows) in out.chunks_exact_mut(width).zip(self.rows.chunks_exact(self.each)) {
            for &row in rows {
                sums.iter_mut().zip(&table[row as usize * width..]).for_each(|(sum, share)| *sum += share);
            }
            sums.iter_mut().for_each(|sum| *sum = if *sum < 0.0 { 0.0 } else { *sum });
        }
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
        for (slopes, rows) in slopes.chunks_exact(width).zip(self.rows.chunks_exact(self.each)) {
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
        let (table, own, gather) = (wavy(4, 5)?, wavy(3, 5)?, Gather::new(vec![0, 3, 1, 1, 3, 2], 2));
        let [rows] = subgoal_learn::upload([gather.part()], &Device::Cpu)?;
        assert_same([gather.add(&rows, &table, &own)?, gather.plain(&rows, &table, &own)?], [&table, &own])
    }
}
