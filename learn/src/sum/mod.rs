//! A layer's terms and its activation as one operation. On a GPU each of candle's would be a launch and an allocation.
//!
//! Where a gradient is wanted, and on Metal, the plain form runs. It is made of the operations that have one.

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(test)]
mod tests;

use candle_core::{CpuStorage, CustomOp1, Layout, Result, Shape, Storage, Tensor};

use crate::kernel::{Left, multiply_add};
use crate::{Dense, Sparse, floats, softplus, vectorised};

#[derive(Clone, Copy)]
enum Activation {
    None,
    Relu,
    /// Of the sum plus this.
    Softplus(f32),
}

/// A matrix `[rows, width]` that is yet to be worked out. It starts as [`Dense::of`] or [`Sparse::of`].
#[derive(Clone, Copy)]
#[must_use]
pub struct Sum<'a> {
    /// A layer, and its input in one part or two.
    dense: Option<(&'a Dense, &'a Tensor, Option<&'a Tensor>)>,
    gathered: [Option<(&'a Sparse, &'a Tensor)>; 2],
    /// `[rows, 1]`, for the first of those.
    scales: Option<&'a Tensor>,
    added: Option<&'a Tensor>,
    activation: Activation,
}

const EMPTY: Sum =
    Sum { dense: None, gathered: [None; 2], scales: None, added: None, activation: Activation::None };

impl Dense {
    /// The layer's linear output, as the start of a sum.
    pub fn of<'a>(&'a self, input: &'a Tensor) -> Sum<'a> {
        Sum { dense: Some((self, input, None)), ..EMPTY }
    }

    /// The same for two inputs side by side.
    pub fn of_both<'a>(&'a self, first: &'a Tensor, second: &'a Tensor) -> Sum<'a> {
        Sum { dense: Some((self, first, Some(second))), ..EMPTY }
    }
}

impl Sparse {
    /// The product with `table`, as the start of a sum.
    pub fn of<'a>(&'a self, table: &'a Tensor) -> Sum<'a> {
        Sum { gathered: [Some((self, table)), None], ..EMPTY }
    }

    /// The same with each row times its entry of `scales` `[rows, 1]`.
    pub fn scaled<'a>(&'a self, table: &'a Tensor, scales: &'a Tensor) -> Sum<'a> {
        Sum { scales: Some(scales), ..self.of(table) }
    }
}

impl<'a> Sum<'a> {
    /// Adds the product of `sparse` and `table`. A second call replaces the first.
    pub fn plus_rows(self, sparse: &'a Sparse, table: &'a Tensor) -> Self {
        Self { gathered: [self.gathered[0], Some((sparse, table))], ..self }
    }

    /// Adds a matrix, if there is one. A second call replaces the first.
    pub fn plus(self, added: impl Into<Option<&'a Tensor>>) -> Self {
        Self { added: added.into(), ..self }
    }

    /// The sum itself.
    pub fn linear(self) -> Result<Tensor> {
        let [rows, width] = self.shape()?;
        let first = self.tensors().next().filter(|it| !it.device().is_metal() && rows * width > 0);
        match first.filter(|_| self.tensors().all(|it| it.is_contiguous() && !it.track_op())) {
            Some(first) => first.apply_op1_no_bwd(&self),
            None => self.plain(),
        }
    }

    /// Its ReLU.
    pub fn relu(self) -> Result<Tensor> {
        Self { activation: Activation::Relu, ..self }.linear()
    }

    /// The [`softplus`] of it plus `shift`.
    pub fn softplus(self, shift: f32) -> Result<Tensor> {
        Self { activation: Activation::Softplus(shift), ..self }.linear()
    }

    fn tensors(&self) -> impl Iterator<Item = &'a Tensor> {
        let dense = self
            .dense
            .map(|(layer, first, second)| [Some(first), second, Some(&layer.weight), Some(&layer.bias)]);
        let tables = self.gathered.into_iter().flatten().map(|it| it.1);
        dense.into_iter().flatten().flatten().chain(tables).chain(self.scales).chain(self.added)
    }

    /// It fails unless all terms agree.
    fn shape(&self) -> Result<[usize; 2]> {
        let mut known = None;
        let mut agree = |shape: [usize; 2]| match *known.get_or_insert(shape) {
            known if known == shape => Ok(()),
            known => candle_core::bail!("a sum of shape {known:?} was given a term of shape {shape:?}"),
        };
        if let Some((layer, first, second)) = self.dense {
            let ((inputs, width), mut inner) = (layer.weight.dims2()?, 0);
            for part in [first].into_iter().chain(second) {
                agree([part.dims2()?.0, width])?;
                inner += part.dim(1)?;
            }
            if inner != inputs {
                candle_core::bail!("a dense layer expected {inputs} inputs, got {inner}");
            }
        }
        for (sparse, table) in self.gathered.into_iter().flatten() {
            let (expected, (got, width)) = (sparse.pattern().column_count(), table.dims2()?);
            if got != expected {
                candle_core::bail!("a sparse product expected {expected} rows, got {got}");
            }
            agree([sparse.pattern().row_count(), width])?;
            self.scales.iter().try_for_each(|scales| agree([scales.elem_count(), width]))?;
        }
        self.added.iter().try_for_each(|added| agree(added.dims2()?.into()))?;
        Ok(known.unwrap_or_default())
    }

    fn plain(&self) -> Result<Tensor> {
        let (is_relu, mut terms) = (matches!(self.activation, Activation::Relu), Vec::new());
        if let Some((layer, first, second)) = self.dense {
            let input = second.map_or(Ok(first.clone()), |second| Tensor::cat(&[first, second], 1))?;
            if is_relu && self.added.is_none() && self.gathered.iter().all(Option::is_none) {
                return layer.tracked(&input, true);
            }
            terms.push(layer.tracked(&input, false)?);
        }
        for (gathered, scales) in self.gathered.into_iter().zip([self.scales, None]) {
            let Some(product) = gathered.map(|(sparse, table)| sparse.multiply(table)).transpose()? else {
                continue;
            };
            terms.push(scales.map_or(Ok(product.clone()), |scales| product.broadcast_mul(scales))?);
        }
        let total = terms[1..].iter().chain(self.added).try_fold(terms[0].clone(), |sum, term| sum + term)?;
        match self.activation {
            Activation::None => Ok(total),
            Activation::Relu => total.relu(),
            Activation::Softplus(shift) => softplus(&(total + f64::from(shift))?),
        }
    }
}

/// What `read` makes of the numbers of a tensor on the processor.
fn with_floats<R>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> R) -> Result<R> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else {
        candle_core::bail!("a term of a sum is not on the processor")
    };
    Ok(read(floats(storage, layout)?))
}

impl CustomOp1 for Sum<'_> {
    fn name(&self) -> &'static str {
        "sum"
    }

    /// It reads its own tensors.
    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> Result<(CpuStorage, Shape)> {
        let [rows, width] = self.shape()?;
        let mut out = match self.dense {
            Some((layer, ..)) => with_floats(&layer.bias, |bias| bias.repeat(rows))?,
            None => vec![0.0; rows * width],
        };
        for (gathered, scales) in self.gathered.into_iter().zip([self.scales, None]) {
            if let Some((sparse, table)) = gathered {
                with_floats(table, |table| sparse.pattern().add_product(table, &mut out, width))?;
            }
            if let Some(scales) = scales {
                let scale = |(row, scale): (&mut [f32], &f32)| row.iter_mut().for_each(|it| *it *= scale);
                with_floats(scales, |scales| out.chunks_exact_mut(width).zip(scales).for_each(scale))?;
            }
        }
        if let Some((layer, first, second)) = self.dense {
            let mut start = 0;
            for input in [first].into_iter().chain(second) {
                let inner = input.dim(1)?;
                with_floats(&layer.weight, |weights| {
                    with_floats(input, |data| {
                        let left = Left { data, rows, inner, transposed: false };
                        multiply_add(left, &weights[start * width..][..inner * width], &mut out, width);
                    })
                })??;
                start += inner;
            }
        }
        if let Some(added) = self.added {
            with_floats(added, |added| {
                vectorised(
                    #[inline(always)]
                    || out.iter_mut().zip(added).for_each(|(sum, added)| *sum += added),
                );
            })?;
        }
        // Unlike `max`, this lets a NaN through to be reported.
        let relu = |x: f32| if x < 0.0 { 0.0 } else { x };
        match self.activation {
            Activation::None => {}
            Activation::Relu => vectorised(
                #[inline(always)]
                || out.iter_mut().for_each(|x| *x = relu(*x)),
            ),
            Activation::Softplus(shift) => {
                out.iter_mut().for_each(|x| *x = relu(*x + shift) + ((-(*x + shift).abs()).exp() + 1.0).ln());
            }
        }
        Ok((CpuStorage::F32(out), (rows, width).into()))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        any: &candle_core::CudaStorage,
        _: &Layout,
    ) -> Result<(candle_core::CudaStorage, Shape)> {
        cuda::launch(self, &any.device)
    }
}

/// What the kernel in `sum.cu` takes after its output.
#[cfg(any(feature = "cuda", test))]
struct Arguments<'a> {
    tensors: [&'a Tensor; 10],
    sizes: [u32; 11],
    shift: f32,
}

#[cfg(any(feature = "cuda", test))]
impl<'a> Sum<'a> {
    /// An absent term gets some other tensor, which is not read.
    fn arguments(&self) -> Result<Arguments<'a>> {
        let ([rows, width], any) = (self.shape()?, self.tensors().next());
        let any = any.ok_or_else(|| candle_core::Error::msg("a sum has no term"))?;
        let (layer, first) = self.dense.map(|it| (it.0, it.1)).unzip();
        let second = self.dense.and_then(|it| it.2);
        let [one, other] =
            self.gathered.map(|it| it.map(|(sparse, table)| (sparse.uploaded(), table)).unzip());
        let (weights, bias) = layer.map(|it| (&it.weight, &it.bias)).unzip();
        let tensors = [weights, bias, first, second, one.0, one.1, other.0, other.1, self.scales, self.added];
        let [inner, more] = [first, second].map(|it| it.map_or(0, |it| it.dims()[1]));
        let [one, other] = self.gathered.map(|it| {
            it.map_or([0; 2], |(sparse, _)| {
                [sparse.pattern().columns().len(), sparse.pattern().column_count()]
            })
        });
        let (activation, shift) = match self.activation {
            Activation::None => (0, 0.0),
            Activation::Relu => (1, 0.0),
            Activation::Softplus(shift) => (2, shift),
        };
        let [has_scales, has_added] = [self.scales, self.added].map(|it| usize::from(it.is_some()));
        let sizes =
            [rows, width, inner, more, one[0], one[1], other[0], other[1], has_scales, has_added, activation];
        if sizes.iter().any(|&it| u32::try_from(it).is_err()) {
            candle_core::bail!("a batch is too large for the GPU; use a smaller one");
        }
        Ok(Arguments {
            tensors: tensors.map(|it| it.unwrap_or(any)),
            sizes: sizes.map(|it| it as u32),
            shift,
        })
    }
}
