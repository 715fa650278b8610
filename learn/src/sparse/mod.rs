//! Gathering and summing rows, as the product with a sparse matrix.
//!
//! This takes the place of candle's `index_add`, and of `index_select`, whose gradient is an `index_add`. On CUDA,
//! that operation has one thread for each column walk all the rows. Here each number of the result has a thread.

mod pattern;

use std::sync::{Arc, OnceLock};

use candle_core::{CpuStorage, CustomOp1, DType, Layout, Result, Shape, Tensor};

pub use pattern::Pattern;

use crate::upload;

/// A [`Pattern`] on a device. Clones share one copy.
#[derive(Clone, Debug)]
pub struct Sparse(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    pattern: Pattern,
    uploaded: Tensor,
    /// Only gradients need it.
    transposed: OnceLock<Sparse>,
}

impl Sparse {
    /// `uploaded` is the pattern's [`part`](Pattern::part), which goes to the device with the rest of its batch.
    pub fn new(pattern: Pattern, uploaded: Tensor) -> Result<Self> {
        if pattern.columns().iter().any(|&column| column as usize >= pattern.column_count()) {
            candle_core::bail!("a sparse matrix has an entry past its {} columns", pattern.column_count());
        }
        if uploaded.elem_count() != pattern.row_count() + 1 + pattern.columns().len() {
            candle_core::bail!("a sparse matrix was given another pattern's indices");
        }
        Ok(Self(Arc::new(Parts { pattern, uploaded, transposed: OnceLock::new() })))
    }

    /// Where its ones are.
    pub fn pattern(&self) -> &Pattern {
        &self.0.pattern
    }

    /// The product with `dense` `[columns, width]`, which is `[rows, width]`. Each row of it is the sum of the rows
    /// of `dense` that the pattern lists, added in that order.
    pub fn multiply(&self, dense: &Tensor) -> Result<Tensor> {
        let dense = dense.contiguous()?;
        if dense.device().is_metal() {
            self.plain(&dense)
        } else {
            dense.apply_op1(Product(self.clone(), dense.detach()))
        }
    }

    #[cfg(any(feature = "cuda", test))]
    pub(crate) fn uploaded(&self) -> &Tensor {
        &self.0.uploaded
    }

    fn plain(&self, dense: &Tensor) -> Result<Tensor> {
        let (pattern, device) = (self.pattern(), dense.device());
        let owners = pattern.rows().zip(0_u32..).flat_map(|(own, row)| std::iter::repeat_n(row, own.len()));
        let terms = dense.index_select(&Tensor::new(pattern.columns(), device)?, 0)?;
        let zeros = Tensor::zeros((pattern.row_count(), dense.dim(1)?), DType::F32, device)?;
        zeros.index_add(&Tensor::from_iter(owners, device)?, &terms, 0)
    }

    fn transposed(&self) -> Result<&Self> {
        if let Some(transposed) = self.0.transposed.get() {
            return Ok(transposed);
        }
        let pattern = self.pattern().transposed();
        let [uploaded] = upload([pattern.part()], self.0.uploaded.device())?;
        let transposed = Self::new(pattern, uploaded)?;
        Ok(self.0.transposed.get_or_init(|| transposed))
    }
}

/// A product that has a gradient. It holds its own operand.
struct Product(Sparse, Tensor);

impl CustomOp1 for Product {
    fn name(&self) -> &'static str {
        "sparse product"
    }

    fn cpu_fwd(&self, dense: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        self.0.of(&self.1).cpu_fwd(dense, layout)
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        dense: &candle_core::CudaStorage,
        layout: &Layout,
    ) -> Result<(candle_core::CudaStorage, Shape)> {
        self.0.of(&self.1).cuda_fwd(dense, layout)
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        self.0.transposed()?.multiply(&gradient.detach()).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};

    use super::*;

    fn on_the_processor(pattern: Pattern) -> Result<Sparse> {
        let [uploaded] = upload([pattern.part()], &Device::Cpu)?;
        Sparse::new(pattern, uploaded)
    }

    #[test]
    fn a_row_of_the_product_is_the_sum_of_the_listed_rows() -> Result<()> {
        let dense = Tensor::new(&[[1.0_f32, 2.0], [10.0, 20.0], [100.0, 200.0]], &Device::Cpu)?;
        let pairs = on_the_processor(Pattern::regular(vec![0, 2, 1, 1], 2, 3))?;
        assert_eq!(pairs.multiply(&dense)?.to_vec2::<f32>()?, [[101.0, 202.0], [20.0, 40.0]]);
        let by_owner = on_the_processor(Pattern::regular(vec![2, 0, 2], 1, 3).transposed())?;
        assert_eq!(by_owner.multiply(&dense)?.to_vec2::<f32>()?, [[10.0, 20.0], [0.0, 0.0], [101.0, 202.0]]);
        Ok(())
    }

    #[test]
    fn the_gradient_matches_that_of_the_plain_form() -> Result<()> {
        let dense = Var::from_vec((0..15).map(|at| (at as f32).sin()).collect(), (5, 3), &Device::Cpu)?;
        let sparse = on_the_processor(Pattern::regular(vec![4, 0, 0, 0, 2, 4, 1, 0], 2, 5))?;
        let slopes = |product: Tensor| {
            product.sqr()?.sum_all()?.backward()?.get(&dense).unwrap().flatten_all()?.to_vec1::<f32>()
        };
        let (own, plain) = (slopes(sparse.multiply(&dense)?)?, slopes(sparse.plain(&dense)?)?);
        assert!(plain.iter().any(|slope| slope.abs() > 0.1));
        assert!(own.iter().zip(&plain).all(|(own, plain)| (own - plain).abs() < 1e-5));
        Ok(())
    }

    #[test]
    fn indices_that_would_read_past_the_matrix_are_refused() -> Result<()> {
        assert!(on_the_processor(Pattern::regular(vec![3], 1, 3)).is_err());
        let short = Tensor::zeros((2, 1), DType::F32, &Device::Cpu)?;
        assert!(on_the_processor(Pattern::regular(vec![2], 1, 3))?.multiply(&short).is_err());
        Ok(())
    }
}
