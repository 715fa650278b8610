//! Holds a fused operation against its plain form.

use candle_core::{Device, Result, Tensor, Var};

pub fn wavy(rows: usize, columns: usize) -> Result<Var> {
    Var::from_vec(
        (0..rows * columns).map(|at| (at as f32 * 1.7 + 0.3).sin()).collect(),
        (rows, columns),
        &Device::Cpu,
    )
}

/// Asserts that both outputs are equal, and so are their gradients for the `inputs`.
pub fn assert_same(outputs: [Tensor; 2], inputs: [&Var; 2]) -> Result<()> {
    let [fused, plain] = outputs.map(|output| {
        let slopes = output.sqr().unwrap().sum_all().unwrap().backward().unwrap();
        [slopes.get(inputs[0]).unwrap().clone(), slopes.get(inputs[1]).unwrap().clone(), output]
    });
    for (fused, plain) in fused.iter().zip(&plain) {
        assert!(plain.abs()?.max_all()?.to_scalar::<f32>()? > 0.1);
        assert!((fused - plain)?.abs()?.max_all()?.to_scalar::<f32>()? < 1e-5);
    }
    Ok(())
}
