//! The native half of the Python package. It takes plain values and JSON text; `subgoal/*.py` gives them their
//! shape, and `subgoal/_native.pyi` lists what is here.

mod agent;
mod batch;
mod callbacks;
mod domain;
mod error;
mod evaluator;
#[cfg(feature = "fixtures")]
mod fixtures;
mod hashing;
mod improve;
mod induction;
mod jobs;
mod networks;
mod planner;
mod policy;
mod scenario;
mod settings;
mod study;
mod tasks;
mod trial;
mod vision;
mod world;

/// Searches and tensors allocate all the time, from several threads, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[cfg(feature = "fixtures")]
    #[pymodule_export]
    use crate::fixtures::{Simulation, shipped};
    #[pymodule_export]
    use crate::{
        agent::{Agent, Events, Run, calibrate},
        domain::Search,
        error::{Error, InputError},
        improve::improve,
        induction::{check_log, train_skills},
        networks::{
            Contrastive, CorrectionHead, FlowPolicy, LearnedMonitor, Model, Rollouts, collect,
            read_demonstrations, read_episodes, train_corrector, train_monitor, train_policy, train_value,
            train_verifier, write_demonstrations, write_episodes,
        },
        planner::{Background, Planner, Switch, is_on_search_thread, plan_many, unknown_decision},
        scenario::{case_seeds, profile, record_demonstrations},
        settings::all_defaults,
        study::{Study, paired_interval, rate_interval},
        tasks::{Scene, Skills, read_task},
        trial::Trial,
        vision::Encoder,
    };
}
