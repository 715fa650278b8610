//! The sparse product on an NVIDIA GPU.

use std::sync::LazyLock;

use candle_core::backend::BackendStorage;
use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_core::cuda::cudarc::nvrtc::compile_ptx;
use candle_core::{CudaStorage, Error, Layout, Result, Shape, Storage, Tensor};

/// A thread adds up one number of the result, in a fixed order. It skips what lies outside the buffers, so that no
/// content of `indices` can make it read there.
const SOURCE: &str = r#"
extern "C" __global__ void sparse_product(
    const unsigned *indices, unsigned entries, const float *dense, unsigned dense_rows,
    float *out, unsigned rows, unsigned width
) {
    unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned row = at / width;
    if (row >= rows) return;
    const unsigned *columns = indices + rows + 1;
    unsigned end = min(indices[row + 1], entries);
    float sum = 0.0f;
    for (unsigned entry = indices[row]; entry < end; entry++) {
        unsigned column = columns[entry];
        if (column < dense_rows) sum += dense[(size_t)column * width + at % width];
    }
    out[at] = sum;
}
"#;

static PTX: LazyLock<std::result::Result<String, String>> =
    LazyLock::new(|| compile_ptx(SOURCE).map(|ptx| ptx.to_src()).map_err(|error| error.to_string()));

/// `indices` holds the `rows + 1` starts of a pattern, and then its columns.
#[allow(unsafe_code, reason = "a kernel of our own is the only way to sum rows with a thread for each sum")]
pub(super) fn multiply(
    indices: &Tensor,
    rows: usize,
    dense: &CudaStorage,
    layout: &Layout,
) -> Result<(CudaStorage, Shape)> {
    let (device, (dense_rows, width)) = (dense.device(), layout.shape().dims2()?);
    let (index_storage, index_layout) = indices.storage_and_layout();
    let Storage::Cuda(index_storage) = &*index_storage else {
        candle_core::bail!("a sparse product's indices are not on the GPU");
    };
    let span = |layout: &Layout| {
        let (start, end) = layout.contiguous_offsets().ok_or(Error::RequiresContiguous { op: "sparse" })?;
        Ok::<_, Error>(start..end)
    };
    let indices = index_storage.as_cuda_slice::<u32>()?.slice(span(index_layout)?);
    let dense = dense.as_cuda_slice::<f32>()?.slice(span(layout)?);
    let narrow = |count: usize| u32::try_from(count).map_err(Error::wrap);
    let (entries, threads) = (narrow(indices.len() - rows - 1)?, narrow(rows * width)?);
    let sizes = [narrow(dense_rows)?, narrow(rows)?, narrow(width)?];

    let ptx = PTX.as_ref().map_err(Error::msg)?;
    let kernel = device.get_or_load_custom_func("sparse_product", "sparse", ptx)?;
    // SAFETY: the kernel writes every number before anything reads it.
    let mut out = unsafe { device.alloc::<f32>(rows * width) }?;
    let mut launch = kernel.builder();
    launch.arg(&indices).arg(&entries).arg(&dense).arg(&sizes[0]).arg(&mut out).arg(&sizes[1]).arg(&sizes[2]);
    // SAFETY: the arguments have the order and types of the kernel's, and the sizes are those of the buffers.
    unsafe { launch.launch(LaunchConfig::for_num_elems(threads)) }.w()?;
    Ok((CudaStorage::wrap_cuda_slice(out, device.clone()), (rows, width).into()))
}
