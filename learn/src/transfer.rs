//! Moves a batch to a device and its results back, in one transfer each way.

use candle_core::{DType, Device, Result, Tensor};

/// Single precision holds every whole number below this.
const EXACT: u32 = 1 << 24;

/// One tensor of a batch, before it is on the device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Part {
    /// A row-major matrix with this many rows.
    Rows(usize, Vec<f32>),
    /// A list of indices.
    Indices(Vec<u32>),
}

/// The tensors of `parts`, in order. None may be empty.
pub fn upload<const N: usize>(parts: [Part; N], device: &Device) -> Result<[Tensor; N]> {
    let tensors = if device.is_cpu() { separately(parts, device) } else { together(parts, device) }?;
    tensors.try_into().map_err(|_| candle_core::Error::msg("a part was lost"))
}

/// On the processor, each tensor just takes over its numbers.
fn separately(parts: impl IntoIterator<Item = Part>, device: &Device) -> Result<Vec<Tensor>> {
    let tensor = |part| match part {
        Part::Rows(rows, numbers) => Tensor::from_vec(numbers, (rows, ()), device),
        Part::Indices(indices) => Tensor::from_vec(indices, ((),), device),
    };
    parts.into_iter().map(tensor).collect()
}

fn together(parts: impl IntoIterator<Item = Part>, device: &Device) -> Result<Vec<Tensor>> {
    let (mut numbers, mut spans) = (Vec::new(), Vec::new());
    for part in parts {
        let start = numbers.len();
        let rows = match part {
            Part::Rows(rows, own) => {
                numbers.extend(own);
                Some(rows)
            }
            Part::Indices(indices) if indices.iter().all(|&index| index < EXACT) => {
                numbers.extend(indices.into_iter().map(|index| index as f32));
                None
            }
            Part::Indices(_) => {
                candle_core::bail!("a batch has more than {EXACT} objects; use a smaller one")
            }
        };
        spans.push((start, numbers.len() - start, rows));
    }
    let whole = Tensor::from_vec(numbers, ((),), device)?;
    let tensor = |(start, length, rows)| match rows {
        Some(rows) => whole.narrow(0, start, length)?.reshape((rows, ())),
        None => whole.narrow(0, start, length)?.to_dtype(DType::U32),
    };
    spans.into_iter().map(tensor).collect()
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
        let parts = [
            Part::Rows(2, vec![0.5, 1.0, -2.0, 3.0]),
            Part::Indices(vec![1, EXACT - 1]),
            Part::Rows(1, vec![7.0]),
        ];
        for tensors in [separately(parts.clone(), &Device::Cpu)?, together(parts, &Device::Cpu)?] {
            assert_eq!(tensors[0].to_vec2::<f32>()?, [[0.5, 1.0], [-2.0, 3.0]]);
            assert_eq!(tensors[1].to_vec1::<u32>()?, [1, EXACT - 1]);
            assert_eq!(download(&[tensors[2].clone(), tensors[0].clone()])?, [7.0, 0.5, 1.0, -2.0, 3.0]);
        }
        assert!(together([Part::Indices(vec![EXACT])], &Device::Cpu).is_err());
        Ok(())
    }
}
