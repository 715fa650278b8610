//! The plan as a file for a validator or an executive.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use subgoal::{Decision, store};

use crate::console;
use crate::output::Kind;

const PLAN: Kind = |head| {
    let head = head.trim_start_matches(";;;; Solution Found\n");
    head.starts_with("; P(goal) = ") || head.starts_with("; score = ")
};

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

    pub fn path(&self) -> Option<(&PathBuf, Kind)> {
        Some((self.plan_file.as_ref().filter(|_| !self.is_printed())?, PLAN))
    }

    /// Removes an older plan, since after an error or with no plan its reader would take it for this task's.
    pub fn remove_older(&self) -> anyhow::Result<()> {
        let Some((path, _)) = self.path().filter(|it| it.0.exists()) else { return Ok(()) };
        fs::remove_file(path).with_context(|| format!("cannot remove the older {}", path.display()))
    }

    pub fn write(&self, decision: &Decision) -> anyhow::Result<()> {
        if self.plan_file.is_none() {
            return Ok(());
        }
        let text = if self.timed { decision.timed_plan_file() } else { decision.plan_file() };
        match (text, self.path()) {
            (Some(text), Some((path, _))) => store::write(path, text.as_bytes())?,
            (Some(text), None) => console::print(text.trim_end())?,
            (None, _) => console::warn(["no plan that reaches the goal was found, so none is written"]),
        }
        Ok(())
    }
}
