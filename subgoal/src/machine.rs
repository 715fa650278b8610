use std::fmt;

use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// The release and the hardware that something was measured with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Machine {
    /// The version of subgoal.
    pub release: String,
    /// The processor's name.
    pub processor: String,
    /// The cores that the process may use.
    pub cores: usize,
    /// The threads that it was given.
    pub threads: usize,
    /// The memory, in GiB.
    pub memory_gib: u64,
    /// The operating system and the architecture.
    pub system: String,
}

impl Machine {
    /// This machine, with the current rayon pool.
    pub fn this() -> Self {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram()));
        Self {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            processor: system.cpus().first().map_or("unknown", |cpu| cpu.brand().trim()).to_owned(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            threads: rayon::current_num_threads(),
            memory_gib: system.total_memory().div_ceil(1 << 30),
            system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { release, processor, cores, threads, memory_gib, system } = self;
        write!(
            out,
            "subgoal {release} on {processor}, {threads} of {cores} cores, {memory_gib} GiB, {system}"
        )
    }
}
