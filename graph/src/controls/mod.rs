//! Control values: the region that a precondition leaves them, the built-in sampler, advice to it, and the table of draws.

mod advice;
mod aims;
mod cells;
mod draws;
mod obstacles;
mod region;
mod sampler;
mod spans;

pub(crate) use advice::Uninformed;
pub use advice::{Advice, Advisor, Leeway, Normal};
pub(crate) use aims::aims;
pub(crate) use cells::Cells;
pub(crate) use draws::Draws;
pub(crate) use region::Region;
pub(crate) use sampler::BuiltInSampler;
