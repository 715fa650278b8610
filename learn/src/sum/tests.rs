use std::process::Command;

use candle_core::Device;

use super::*;
use crate::{Pattern, Weights, upload};

fn flat(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// Calls `check` on sums with each kind of term, and on one that has a NaN.
fn each_sum(mut check: impl FnMut(Sum)) {
    let wavy = |rows: usize, width: usize| {
        let numbers = (0..rows * width).map(|at| ((at * at + rows) as f32).sin()).collect();
        Tensor::from_vec(numbers, (rows, width), &Device::Cpu).unwrap()
    };
    let sparse = |pattern: Pattern| {
        let [uploaded] = upload([pattern.part()], &Device::Cpu).unwrap();
        Sparse::new(pattern, uploaded).unwrap()
    };
    let mut weights = Weights::fresh(1, &Device::Cpu);
    let weight = weights.dense("layer", 7, 5, 1.0).unwrap().weight.detach().copy().unwrap();
    let layer = Dense { weight, bias: wavy(1, 5).flatten_all().unwrap() };
    let (whole, first, second, table, added, scales) =
        (wavy(3, 7), wavy(3, 4), wavy(3, 3), wavy(4, 5), wavy(3, 5), wavy(3, 1));
    let pairs = sparse(Pattern::regular(vec![0, 3, 1, 1, 3, 2], 2, 4));
    let uneven = sparse(Pattern::regular(vec![2, 0, 2, 2], 1, 3).transposed());
    let spoilt = (&added / 0.0).unwrap().affine(0.0, 0.0).unwrap();
    for sum in [
        layer.of(&whole),
        layer.of(&whole).plus(&spoilt),
        layer.of_both(&first, &second).plus_rows(&pairs, &table).plus(&added),
        uneven.of(&table),
        uneven.scaled(&table, &scales).plus_rows(&pairs, &table),
    ] {
        for activation in [Activation::None, Activation::Relu, Activation::Softplus(-1.0)] {
            check(Sum { activation, ..sum });
        }
    }
}

fn assert_near(got: &[f32], expected: &[f32]) {
    let is_near =
        |(got, expected): (&f32, &f32)| (got - expected).abs() < 1e-5 || got.is_nan() && expected.is_nan();
    assert!(got.len() == expected.len() && got.iter().zip(expected).all(is_near), "{got:?}\n{expected:?}");
}

#[test]
fn a_sum_matches_its_plain_form_and_lets_a_nan_through() {
    let mut spoilt = 0;
    each_sum(|sum| {
        let own = flat(&sum.linear().unwrap());
        if sum.added.is_some_and(|it| flat(it)[0].is_nan()) {
            spoilt += usize::from(own.iter().all(|it| it.is_nan()));
        } else {
            assert_near(&own, &flat(&sum.plain().unwrap()));
        }
    });
    assert_eq!(spoilt, 3);
}

#[test]
fn terms_that_do_not_fit_are_refused() {
    each_sum(|sum| {
        let other = Tensor::zeros((4, 5), candle_core::DType::F32, &Device::Cpu).unwrap();
        assert!(sum.plus(&other).linear().is_err());
    });
}

/// The kernel is plain C but for a few words, so the compiler that links this test can run it, one thread after another.
#[test]
#[cfg(unix)]
fn the_gpu_kernel_gives_the_same_as_the_processor() {
    let (mut calls, mut expected) = (String::new(), Vec::new());
    each_sum(|sum| {
        let Arguments { tensors, sizes, shift } = sum.arguments().unwrap();
        let bits =
            |tensor| Vec::from_iter(flat(tensor).iter().map(|it| format!("{}u", it.to_bits()))).join(",");
        let buffers = tensors.map(|it| format!("(float *)(unsigned[]){{{}}}", bits(it))).join(",");
        let (count, sizes) = (sizes[0] * sizes[1], sizes.map(|it| it.to_string()).join(","));
        calls += &format!(
            "for (threadIdx.x = 0; threadIdx.x < 64; threadIdx.x++) sum(out, {buffers}, {sizes}, {shift:?}f);"
        );
        calls += &format!("fwrite(out, 4, {count}, stdout);\n");
        expected.extend(flat(&sum.linear().unwrap()));
    });
    let program = format!(
        "#include <math.h>\n#include <stdio.h>\n#define KERNEL\n#define __device__
        #define __float_as_uint(number) (*(const unsigned *)&(number))
        struct {{ unsigned x; }} blockIdx, blockDim, threadIdx;\n{}\nint main(void) {{ float out[64];\n{calls} }}",
        include_str!("sum.cu")
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sum.c"), program).unwrap();
    assert!(
        Command::new("cc")
            .args(["sum.c", "-o", "sum", "-lm"])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let output = Command::new(folder.path().join("sum")).output().unwrap().stdout;
    assert_near(&Vec::from_iter(output.as_chunks().0.iter().copied().map(f32::from_ne_bytes)), &expected);
}
