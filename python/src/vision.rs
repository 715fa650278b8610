//! The image encoder.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use subgoal::{Embedding, Image};

use crate::error::Raise;
use crate::jobs;
use crate::settings::device;

/// An embedding's source, and the bytes of its numbers. As floats of Python's they would take eight times the memory.
pub type Packed = (u64, Vec<u8>);

pub fn packed(embedding: &Embedding) -> Packed {
    (embedding.source, embedding.numbers.iter().flat_map(|number| number.to_le_bytes()).collect())
}

pub fn unpacked((source, bytes): Packed) -> Embedding {
    Embedding::new(source, bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}

/// A camera's name, the pixels in a row, and all the pixels.
type Picture = (String, usize, PyBackedBytes);

#[pyclass(frozen)]
pub struct Encoder(subgoal::Encoder);

#[pymethods]
impl Encoder {
    #[new]
    fn new(file: PathBuf, size: usize, layers: usize, on: &str) -> PyResult<Self> {
        subgoal::Encoder::load(&file, size, layers, device(on)?).map(Self).raise()
    }

    fn encode(&self, py: Python, frames: Vec<Vec<Picture>>) -> PyResult<Vec<Packed>> {
        jobs::check_not_forked()?;
        fn image((camera, width, pixels): &Picture) -> Image<'_> {
            Image { camera, width: *width, pixels }
        }
        let frames = Vec::from_iter(frames.iter().map(|frame| frame.iter().map(image).collect()));
        Ok(py.detach(|| self.0.encode_all(&frames)).raise()?.iter().map(packed).collect())
    }
}
