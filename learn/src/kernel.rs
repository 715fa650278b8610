//! A matrix product for the small layers used here, on the calling thread, with the processor's widest vectors.
//!
//! candle's own product is built for large matrices and starts its own threads. This one adds the terms
//! of every entry in the same order, so a row's result does not depend on the batch around it.

/// A matrix of `rows` by `inner`. Its data is row-major, or column-major if it is `transposed`.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a> {
    pub data: &'a [f32],
    pub rows: usize,
    pub inner: usize,
    pub transposed: bool,
}

/// The vector instructions that some code is being compiled for.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Vectors {
    Avx512,
    Avx2,
    Baseline,
}

/// Runs a copy of `work` that is compiled for this processor. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    dispatch(
        #[inline(always)]
        |_| work(),
    )
}

#[allow(
    unsafe_code,
    reason = "wider vector instructions are chosen at run time, so one binary runs anywhere"
)]
#[inline(always)]
fn dispatch<R>(work: impl FnOnce(Vectors) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,fma")]
        fn avx512<R>(work: impl FnOnce(Vectors) -> R) -> R {
            work(Vectors::Avx512)
        }

        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(work: impl FnOnce(Vectors) -> R) -> R {
            work(Vectors::Avx2)
        }

        if is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has the features that the function is compiled for.
            return unsafe { avx512(work) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: as above.
            return unsafe { avx2(work) };
        }
    }
    work(Vectors::Baseline)
}

/// Adds `left` times `right` to `out`. Both `right` and `out` are row-major with `columns` columns.
pub(crate) fn multiply_add(left: Left, right: &[f32], out: &mut [f32], columns: usize) {
    dispatch(
        #[inline(always)]
        |vectors| match vectors {
            Vectors::Avx512 if columns.is_multiple_of(48) => tiled::<true, 48>(left, right, out, columns),
            Vectors::Avx512 => tiled::<true, 32>(left, right, out, columns),
            Vectors::Avx2 => tiled::<true, 16>(left, right, out, columns),
            Vectors::Baseline => tiled::<{ cfg!(target_arch = "aarch64") }, 8>(left, right, out, columns),
        },
    );
}

/// Covers the columns with the widest strips that fit. `WIDE` is two or three vector registers.
#[inline(always)]
fn tiled<const FUSED: bool, const WIDE: usize>(left: Left, right: &[f32], out: &mut [f32], columns: usize) {
    let mut done = 0;
    // One row needs a wider strip to keep the multipliers busy.
    while left.rows == 1 && WIDE != 48 && done + 64 <= columns {
        tile::<FUSED, 1, 64>(left, right, out, columns, [0, done]);
        done += 64;
    }
    let done = strips::<FUSED, WIDE>(left, right, out, columns, done);
    let done = strips::<FUSED, 8>(left, right, out, columns, done);
    let done = strips::<FUSED, 2>(left, right, out, columns, done);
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
        let mut row = 0;
        while row < left.rows {
            row += match left.rows - row {
                1 => tile::<FUSED, 1, WIDTH>(left, right, out, columns, [row, start]),
                2 | 3 => tile::<FUSED, 2, WIDTH>(left, right, out, columns, [row, start]),
                4 | 5 | 8 => tile::<FUSED, 4, WIDTH>(left, right, out, columns, [row, start]),
                _ => tile::<FUSED, 6, WIDTH>(left, right, out, columns, [row, start]),
            };
        }
        start += WIDTH;
    }
    start
}

/// One block of the result, whose sums stay in registers. Returns its rows.
#[inline(always)]
fn tile<const FUSED: bool, const ROWS: usize, const WIDTH: usize>(
    left: Left,
    right: &[f32],
    out: &mut [f32],
    columns: usize,
    [top, start]: [usize; 2],
) -> usize {
    let mut sums = [[0.0_f32; WIDTH]; ROWS];
    // The slices are cut so that the loops need no bounds checks.
    let strips = right.chunks_exact(columns);
    if left.transposed {
        for (strip, factors) in strips.zip(left.data.chunks_exact(left.rows)) {
            let factors = &factors[top..][..ROWS];
            add_products::<FUSED, ROWS, WIDTH>(&mut sums, |row| factors[row], &strip[start..][..WIDTH]);
        }
    } else {
        let mut rows = [&left.data[..0]; ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = &left.data[(top + index) * left.inner..][..left.inner];
        }
        for (strip, inner) in strips.zip(0..left.inner) {
            add_products::<FUSED, ROWS, WIDTH>(&mut sums, |row| rows[row][inner], &strip[start..][..WIDTH]);
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        out[(top + row) * columns + start..][..WIDTH].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
    ROWS
}

#[inline(always)]
fn add_products<const FUSED: bool, const ROWS: usize, const WIDTH: usize>(
    sums: &mut [[f32; WIDTH]; ROWS],
    factor: impl Fn(usize) -> f32,
    strip: &[f32],
) {
    for (row, sums) in sums.iter_mut().enumerate() {
        let factor = factor(row);
        for (sum, &entry) in sums.iter_mut().zip(strip) {
            *sum = if FUSED { factor.mul_add(entry, *sum) } else { factor * entry + *sum };
        }
    }
}
