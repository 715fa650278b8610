//! Demonstrations, and the manifests of the three kinds of network beside their true weights.
#![no_main]

use subgoal::store::Files;
use subgoal::{Contrastive, Device, FlowPolicy, Model, read_demonstrations};

macro_rules! files {
    ($kind:literal, $manifest:expr) => {
        &Files::embedded(
            $kind,
            $manifest,
            include_bytes!(concat!("../../cli/tests/version-1/", $kind, "/weights.safetensors")),
        )
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(read_demonstrations(&subgoal_fuzz::file("demonstrations", bytes)));
    drop(Model::from_files(files!("value", bytes), Device::Cpu));
    drop(FlowPolicy::from_files(files!("policy", bytes), Device::Cpu));
    drop(Contrastive::from_files(files!("verifier", bytes), Device::Cpu));
});
