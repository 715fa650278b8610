use candle_core::{CpuStorage, CustomOp3, Layout, Result, Shape, Tensor};

use crate::kernel::{Left, multiply_add, vectorised};

/// A fully connected layer, from `[rows, inputs]` to `[rows, outputs]`.
#[derive(Clone, Debug)]
pub struct Dense {
    /// `[inputs, outputs]`
    pub(crate) weight: Tensor,
    /// `[outputs]`
    pub(crate) bias: Tensor,
}

impl Dense {
    /// Layers for consecutive runs of the inputs, whose linear outputs sum to this one's. They share its weights.
    pub fn split(&self, runs: impl IntoIterator<Item = usize>) -> Result<Vec<Self>> {
        let (mut start, mut parts) = (0, Vec::new());
        for run in runs {
            let bias = if parts.is_empty() { self.bias.clone() } else { self.bias.zeros_like()? };
            parts.push(Self { weight: self.weight.narrow(0, start, run)?, bias });
            start += run;
        }
        Ok(parts)
    }

    /// The layer with no activation.
    pub fn linear(&self, input: &Tensor) -> Result<Tensor> {
        self.of(input).linear()
    }

    /// The layer followed by a ReLU.
    pub fn relu(&self, input: &Tensor) -> Result<Tensor> {
        self.of(input).relu()
    }

    /// The form that has a gradient.
    pub(crate) fn tracked(&self, input: &Tensor, relu: bool) -> Result<Tensor> {
        match input.device().is_cpu() {
            true => input.contiguous()?.apply_op3(
                &self.weight,
                &self.bias,
                Fused { relu, tracks_input: input.track_op() },
            ),
            false => self.plain(input, relu),
        }
    }

    fn plain(&self, input: &Tensor, relu: bool) -> Result<Tensor> {
        let output = input.matmul(&self.weight)?.broadcast_add(&self.bias)?;
        if relu { output.relu() } else { Ok(output) }
    }
}

/// `ln(1 + e^x)`, without overflow.
pub fn softplus(x: &Tensor) -> Result<Tensor> {
    x.relu()? + (x.abs()?.neg()?.exp()? + 1.0)?.log()?
}

/// The numbers of a contiguous single-precision tensor, for a custom operation.
pub fn floats<'a>(storage: &'a CpuStorage, layout: &Layout) -> Result<&'a [f32]> {
    let (start, end) =
        layout.contiguous_offsets().ok_or(candle_core::Error::RequiresContiguous { op: "floats" })?;
    Ok(&storage.as_slice()?[start..end])
}

/// Product, bias and activation in one pass.
struct Fused {
    relu: bool,
    tracks_input: bool,
}

impl CustomOp3 for Fused {
    fn name(&self) -> &'static str {
        "dense"
    }

    fn cpu_fwd(
        &self,
        input: &CpuStorage,
        input_layout: &Layout,
        weight: &CpuStorage,
        weight_layout: &Layout,
        bias: &CpuStorage,
        bias_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let ((rows, inner), (_, columns)) = (input_layout.shape().dims2()?, weight_layout.shape().dims2()?);
        let mut out = floats(bias, bias_layout)?.repeat(rows);
        let left = Left { data: floats(input, input_layout)?, rows, inner, transposed: false };
        multiply_add(left, floats(weight, weight_layout)?, &mut out, columns);
        if self.relu {
            // Unlike `max`, this lets a NaN through to be reported.
            vectorised(
                #[inline(always)]
                || {
                    out.iter_mut().for_each(|x| *x = if *x < 0.0 { 0.0 } else { *x });
                },
            );
        }
        Ok((CpuStorage::F32(out), (rows, columns).into()))
    }

    fn bwd(
        &self,
        input: &Tensor,
        weight: &Tensor,
        _: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let flat = |tensor: &Tensor| tensor.detach().flatten_all()?.to_vec1::<f32>();
        let ((rows, inputs), outputs, device) = (input.dims2()?, weight.dim(1)?, input.device());
        let mut gradient = flat(gradient)?;
        if self.relu {
            gradient
                .iter_mut()
                .zip(flat(output)?)
                .for_each(|(slope, out)| *slope = if out > 0.0 { *slope } else { 0.0 });
        }
        let mut for_bias = vec![0.0_f32; outputs];
        for row in gradient.chunks_exact(outputs) {
            for_bias.iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
        }
        let mut for_weight = vec![0.0; inputs * outputs];
        let transposed = Left { data: &flat(input)?, rows: inputs, inner: rows, transposed: true };
        multiply_add(transposed, &gradient, &mut for_weight, outputs);
        let mut for_input = None;
        if self.tracks_input {
            let mut slopes = vec![0.0; rows * inputs];
            let left = Left { data: &gradient, rows, inner: outputs, transposed: false };
            multiply_add(left, &flat(&weight.t()?)?, &mut slopes, inputs);
            for_input = Some(Tensor::from_vec(slopes, (rows, inputs), device)?);
        }
        Ok((
            for_input,
            Some(Tensor::from_vec(for_weight, (inputs, outputs), device)?),
            Some(Tensor::from_vec(for_bias, outputs, device)?),
        ))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::Weights;

    #[test]
    fn the_parts_of_a_layer_sum_to_it() -> Result<()> {
        let mut weights = Weights::fresh(1, &Device::Cpu);
        let input = weights.dense("input", 3, 5, 1.0).unwrap().weight;
        let layer = Dense {
            bias: Tensor::new(&[1.0_f32, -2.0], &Device::Cpu)?,
            ..weights.dense("layer", 5, 2, 1.0).unwrap()
        };
        let parts = layer.split([2, 3])?;
        let sum = (parts[0].linear(&input.narrow(1, 0, 2)?)? + parts[1].linear(&input.narrow(1, 2, 3)?)?)?;
        let slopes = sum.sum_all()?.backward()?;
        assert!((sum - layer.linear(&input)?)?.abs()?.max_all()?.to_scalar::<f32>()? < 1e-5);
        assert!(slopes.get(&layer.weight).unwrap().abs()?.min_all()?.to_scalar::<f32>()? > 0.0);
        Ok(())
    }

    #[test]
    fn the_fused_layer_matches_the_plain_one_and_so_do_its_gradients() -> Result<()> {
        for (rows, inputs, outputs) in [
            (1, 1, 1),
            (1, 9, 155),
            (8, 6, 40),
            (3, 5, 7),
            (9, 20, 107),
            (1, 7, 96),
            (13, 5, 48),
            (66, 33, 64),
        ] {
            let mut weights = Weights::fresh(1, &Device::Cpu);
            let layer = weights.dense("layer", inputs, outputs, 1.0).unwrap();
            let input = weights.dense("input", rows, inputs, 1.0).unwrap().weight;
            for relu in [false, true] {
                let [fused, plain] =
                    [layer.tracked(&input, relu)?, layer.plain(&input, relu)?].map(|output| {
                        let slopes = output.sin().unwrap().sum_all().unwrap().backward().unwrap();
                        [&input, &layer.weight, &layer.bias]
                            .map(|x| slopes.get(x).unwrap().clone())
                            .into_iter()
                            .chain([output])
                    });
                for (fused, plain) in fused.zip(plain) {
                    assert!((fused - plain)?.abs()?.max_all()?.to_scalar::<f32>()? < 1e-4);
                }
            }
        }
        Ok(())
    }
}
