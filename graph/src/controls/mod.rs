//! Control values: the region that a precondition leaves them, the built-in sampler, proposal distributions, and the table of draws.

mod aims;
mod cells;
mod draws;
mod obstacles;
mod proposal;
mod region;
mod sampler;
mod spans;

pub(crate) use aims::aims;
pub(crate) use cells::Cells;
pub(crate) use draws::Draws;
pub(crate) use proposal::Uninformed;
pub use proposal::{LearnedSampler, Normal, Proposal, Slack};
pub(crate) use region::Region;
pub(crate) use sampler::BuiltInSampler;
