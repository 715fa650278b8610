//! A matrix product for the small layers used here, on the calling thread.
//!
//! candle's own product is built for large matrices and starts its own threads. This one adds the terms
//! of every entry in the same order, so a row's result does not depend on the batch around it.

/// A matrix of `rows` by `inner` whose entry `(r, i)` is `data[r * strides[0] + i * strides[1]]`.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub data: &'a [f32],
    pub rows: usize,
    pub inner: usize,
    pub strides: [usize; 2],
}

/// Adds `left` times `right` to `out`. Both `right` and `out` are row-major with `columns` columns.
#[allow(
    unsafe_code,
    reason = "wider vector instructions are chosen at run time, so one binary runs anywhere"
)]
pub(crate) fn multiply_add(left: Left, right: &[f32], out: &mut [f32], columns: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,fma")]
        fn avx512(left: Left, right: &[f32], out: &mut [f32], columns: usize) {
            tiled::<true, 64, 32>(left, right, out, columns);
        }

        #[target_feature(enable = "avx2,fma")]
        fn avx2(left: Left, right: &[f32], out: &mut [f32], columns: usize) {
            tiled::<true, 24, 16>(left, right, out, columns);
        }

        if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has the features that the function is compiled for.
            return unsafe { avx512(left, right, out, columns) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: as above.
            return unsafe { avx2(left, right, out, columns) };
        }
    }
    tiled::<{ cfg!(target_arch = "aarch64") }, 16, 8>(left, right, out, columns);
}

/// Covers the columns with the widest strips that fit.
#[inline(always)]
fn tiled<const FUSED: bool, const WIDE: usize, const NARROW: usize>(
    left: Left,
    right: &[f32],
    out: &mut [f32],
    columns: usize,
) {
    let done = strips::<FUSED, WIDE>(left, right, out, columns, 0);
    let done = strips::<FUSED, NARROW>(left, right, out, columns, done);
    let done = strips::<FUSED, 8>(left, right, out, columns, done);
    strips::<FUSED, 1>(left, right, out, columns, done);
}

/// Computes strips of `WIDTH` columns from `start` while they fit, and returns where it stopped.
#[inline(always)]
fn strips<const FUSED: bool, const WIDTH: usize>(
    left: Left,
    right: &[f32],
    out: &mut [f32],
    columns: usize,
    mut start: usize,
) -> usize {
    while start + WIDTH <= columns {
        let whole = left.rows - left.rows % 4;
        for row in (0..whole).step_by(4) {
            tile::<FUSED, 4, WIDTH>(left, right, out, columns, [row, start]);
        }
        for row in whole..left.rows {
            tile::<FUSED, 1, WIDTH>(left, right, out, columns, [row, start]);
        }
        start += WIDTH;
    }
    start
}

/// One block of the result, whose sums stay in registers.
#[inline(always)]
fn tile<const FUSED: bool, const ROWS: usize, const WIDTH: usize>(
    left: Left,
    right: &[f32],
    out: &mut [f32],
    columns: usize,
    [top, start]: [usize; 2],
) {
    let mut sums = [[0.0_f32; WIDTH]; ROWS];
    for inner in 0..left.inner {
        let strip = &right[inner * columns + start..][..WIDTH];
        for (row, sums) in sums.iter_mut().enumerate() {
            let factor = left.data[(top + row) * left.strides[0] + inner * left.strides[1]];
            for (sum, &entry) in sums.iter_mut().zip(strip) {
                *sum = if FUSED { factor.mul_add(entry, *sum) } else { factor * entry + *sum };
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        out[(top + row) * columns + start..][..WIDTH].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
}
