//! A checkpoint at its first version, which every later release must take up.

use std::cell::Cell;
use std::fs;

use candle_core::Tensor;
use subgoal_learn::{Checkpoints, Device, Error, Trainer, Weights};

const FILE: &str = "checkpoint-fit.safetensors";

/// Fits `y = 2x` in 20 steps, in a folder that holds `stored`. Returns the steps spared, and the last loss.
fn fit(stored: Option<&[u8]>, job: &str) -> Result<(usize, f32), Error> {
    let (folder, device, spared) = (tempfile::tempdir().unwrap(), Device::Cpu.open()?, Cell::new(0));
    stored.iter().for_each(|bytes| fs::write(folder.path().join(FILE), bytes).unwrap());
    let mut weights = Weights::fresh(0, &device);
    let (layer, input) = (weights.dense("double", 1, 1, 1.0)?, Tensor::new(&[[1.0_f32], [2.0]], &device)?);
    let (mut trainer, mut loss) = (Trainer::new(&weights, 20, 0.1)?, 0.0);
    trainer
        .resume(&weights, Some(&Checkpoints::new(folder.path(), &job)?), "fit", &|it| spared.set(it.done))?;
    for _ in 0..20 {
        loss = trainer.step(1, |_| (layer.linear(&input)? - (&input * 2.0)?)?.sqr()?.mean_all())?;
    }
    Ok((spared.get(), loss))
}

#[test]
fn it_is_taken_up_by_its_own_job_alone_and_refused_by_name_when_damaged() {
    let (_, unbroken) = fit(None, "job").unwrap();
    let sample = fs::read("tests/version-1.safetensors").unwrap();
    let (spared, loss) = fit(Some(&sample), "job").unwrap();
    assert!(spared == 10 && (loss - unbroken).abs() < 1e-5);
    assert_eq!(fit(Some(&sample), "another").unwrap().0, 0);
    let error = fit(Some(&sample[..sample.len() - 1]), "job").unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains(FILE), "{error}");
}
