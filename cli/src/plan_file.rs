//! The plan as a file for a validator or an executive.

use std::path::PathBuf;
use std::{fs, io};

use anyhow::Context;
use clap::Args;
use subgoal::{Decision, store};

use crate::console;

#[derive(Args)]
pub struct PlanFile {
    /// Write the plan as VAL reads it, if it reaches the goal; `-` prints it in place of the answer
    #[arg(long, value_name = "FILE")]
    plan_file: Option<PathBuf>,

    /// Give each step of that file a time and a duration, even if no skill is durative
    #[arg(long, requires = "plan_file")]
    timed: bool,
}

impl PlanFile {
    pub fn is_printed(&self) -> bool {
        self.plan_file.as_ref().is_some_and(|path| path.as_os_str() == "-")
    }

    pub fn path(&self) -> Option<&PathBuf> {
        self.plan_file.as_ref().filter(|_| !self.is_printed())
    }

    /// With no whole plan it leaves no file, since its reader would take an older one for this task's.
    pub fn write(&self, decision: &Decision) -> anyhow::Result<()> {
        if self.plan_file.is_none() {
            return Ok(());
        }
        let text = if self.timed { decision.timed_plan_file() } else { decision.plan_file() };
        if text.is_none() {
            console::warn(["no plan that reaches the goal was found, so none is written"]);
        }
        match (text, self.path()) {
            (Some(text), Some(path)) => store::write(path, text.as_bytes())?,
            (Some(text), None) => console::print(text.trim_end())?,
            (None, Some(path)) => match fs::remove_file(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed.with_context(|| format!("cannot remove the older {}", path.display()))?,
            },
            (None, None) => {}
        }
        Ok(())
    }
}
