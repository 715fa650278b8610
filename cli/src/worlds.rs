//! The worlds that the command knows by name, and their networks.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use subgoal::{AnyPolicy, Device, Error, FlowPolicy, Model, Scenario};

pub type World = Arc<dyn Scenario>;

pub fn all() -> Vec<World> {
    #[cfg(feature = "fixtures")]
    return subgoal_fixtures::scenarios();
    #[cfg(not(feature = "fixtures"))]
    Vec::new()
}

pub fn named(name: &str) -> Option<World> {
    all().into_iter().find(|world| world.name() == name)
}

pub fn parser() -> impl TypedValueParser<Value = World> {
    PossibleValuesParser::new(all().iter().map(|world| world.name()))
        .try_map(|name| named(&name).ok_or("no such world"))
}

pub fn policy(folder: &Option<PathBuf>, device: Device) -> Result<Option<AnyPolicy>, Error> {
    Ok(folder.as_ref().map(|folder| FlowPolicy::load(folder, device)).transpose()?.map(Into::into))
}

pub fn model(folder: &Option<PathBuf>, device: Device) -> Result<Option<Model>, Error> {
    Ok(folder.as_ref().map(|folder| Model::load(folder, device)).transpose()?)
}
