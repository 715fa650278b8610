//! Skills from logs: learning them, checking written ones, and mending those.

mod learning;
mod mending;
mod reading;
mod world;
