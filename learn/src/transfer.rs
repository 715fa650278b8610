//! Moves a batch to a device and its results back, in one transfer each way.

use candle_core::{Device, Result, Tensor};

/// One tensor of a batch, before it is on the device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Part {
    /// A row-major matrix with this many rows.
    Rows(usize, Vec<f32>),
    /// The indices of a [`Pattern`](crate::Pattern). They travel as the bits of floats, which only a [`Sum`](crate::Sum) can read.
    Indices(Vec<u32>),
}

impl Part {
    fn into_rows(self) -> (usize, Vec<f32>) {
        match self {
            Self::Rows(rows, numbers) => (rows, numbers),
            Self::Indices(indices) => (indices.len(), indices.into_iter().map(f32::from_bits).collect()),
        }
    }
}

/// The tensors of `parts`, in order. None may be empty.
pub fn upload<const N: usize>(parts: [Part; N], device: &Device) -> Result<[Tensor; N]> {
    let tensors = if device.is_cpu() { separately(parts, device) } else { together(parts, device) }?;
    tensors.try_into().map_err(|_| candle_core::Error::msg("a part was lost"))
}

/// On the processor, each tensor just takes over its numbers.
fn separately(parts: impl IntoIterator<Item = Part>, device: &Device) -> Result<Vec<Tensor>> {
    parts
        .into_iter()
        .map(Part::into_rows)
        .map(|(rows, numbers)| Tensor::from_vec(numbers, (rows, ()), device))
        .collect()
}

fn together(parts: impl IntoIterator<Item = Part>, device: &Device) -> Result<Vec<Tensor>> {
    let (mut numbers, mut spans) = (Vec::new(), Vec::new());
    for (rows, own) in parts.into_iter().map(Part::into_rows) {
        spans.push((numbers.len(), own.len(), rows));
        numbers.extend(own);
    }
    let whole = Tensor::from_vec(numbers, ((),), device)?;
    spans
        .into_iter()
        .map(|(start, length, rows)| whole.narrow(0, start, length)?.reshape((rows, ())))
        .collect()
}

/// The numbers of all `tensors`, one after another.
pub fn download(tensors: &[Tensor]) -> Result<Vec<f32>> {
    Tensor::cat(&tensors.iter().map(Tensor::flatten_all).collect::<Result<Vec<_>>>()?, 0)?.to_vec1()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_transfer_gives_the_same_tensors_as_many() -> Result<()> {
        let indices = [1, (1 << 24) + 1];
        let parts = [
            Part::Rows(2, vec![0.5, 1.0, -2.0, 3.0]),
            Part::Indices(indices.into()),
            Part::Rows(1, vec![7.0]),
        ];
        for tensors in [separately(parts.clone(), &Device::Cpu)?, together(parts, &Device::Cpu)?] {
            assert_eq!(tensors[0].to_vec2::<f32>()?, [[0.5, 1.0], [-2.0, 3.0]]);
            assert!(download(&tensors[1..2])?.into_iter().map(f32::to_bits).eq(indices));
            assert_eq!(download(&[tensors[2].clone(), tensors[0].clone()])?, [7.0, 0.5, 1.0, -2.0, 3.0]);
        }
        Ok(())
    }
}
