//! A sum on an NVIDIA GPU, in one launch.

use std::sync::LazyLock;

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::{LaunchConfig, PushKernelArg};
use candle_core::cuda::cudarc::nvrtc::compile_ptx;
use candle_core::{CudaDevice, CudaStorage, Error, Result, Shape, Storage};

use super::{Arguments, Sum};

const SOURCE: &str = concat!("#define KERNEL extern \"C\" __global__\n", include_str!("sum.cu"));

/// The threads of a block. So few can launch however many registers the kernel takes.
const BLOCK: u32 = 256;

static PTX: LazyLock<std::result::Result<String, String>> =
    LazyLock::new(|| compile_ptx(SOURCE).map(|ptx| ptx.to_src()).map_err(|error| error.to_string()));

#[allow(
    unsafe_code,
    reason = "candle's own operations take a launch, an allocation and an upload for each term"
)]
pub(super) fn launch(sum: &Sum, device: &CudaDevice) -> Result<(CudaStorage, Shape)> {
    let (Arguments { tensors, sizes, shift }, [rows, width]) = (sum.arguments()?, sum.shape()?);
    let (held, mut buffers) = (tensors.map(|it| it.storage_and_layout()), Vec::new());
    for (storage, layout) in &held {
        let Storage::Cuda(storage) = &**storage else {
            candle_core::bail!("a term of a sum is not on the GPU")
        };
        let (start, end) = layout.contiguous_offsets().ok_or(Error::RequiresContiguous { op: "sum" })?;
        buffers.push(storage.as_cuda_slice::<f32>()?.slice(start..end));
    }
    let threads = u32::try_from(rows * width).map_err(Error::wrap)?;
    let kernel = device.get_or_load_custom_func("sum", "subgoal", PTX.as_ref().map_err(Error::msg)?)?;
    // SAFETY: the kernel writes every number before anything reads it.
    let mut out = unsafe { device.alloc::<f32>(rows * width) }?;
    let mut launch = kernel.builder();
    launch.arg(&mut out);
    for buffer in &buffers {
        launch.arg(buffer);
    }
    for size in &sizes {
        launch.arg(size);
    }
    launch.arg(&shift);
    let grid = LaunchConfig {
        grid_dim: (threads.div_ceil(BLOCK), 1, 1),
        block_dim: (BLOCK, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the arguments have the order and types of the kernel's, and `shape` has held the sizes against the buffers.
    unsafe { launch.launch(grid) }.w()?;
    Ok((CudaStorage::wrap_cuda_slice(out, device.clone()), (rows, width).into()))
}
