//! A plan in the forms that validators and robots' executives read.

use super::Decision;

/// The time between one step's end and the next one's start. VAL takes anything nearer to be simultaneous.
const SEPARATION: f64 = 0.01;

impl Decision {
    /// The plan in the form of the International Planning Competition, or in the timed one if it has
    /// [`durations`](Self::durations). It is `None` unless the plan reaches the goal.
    pub fn plan_file(&self) -> Option<String> {
        if !self.durations.is_empty() {
            return self.timed_plan_file();
        }
        let mut text = self.preamble()?;
        text.extend(self.answer.plan.iter().map(|subgoal| format!("{subgoal}\n")));
        Some(text)
    }

    /// The plan as lines such as `2.010: (move a b)  [5]`, whether or not its skills take time.
    pub fn timed_plan_file(&self) -> Option<String> {
        // PlanSys2 and ROSPlan look for POPF's two comments, and read the steps after them.
        let mut text =
            format!(";;;; Solution Found\n{}; Time {:.2}\n", self.preamble()?, self.answer.stats.seconds);
        let mut start = 0.0_f64;
        for (step, subgoal) in self.answer.plan.iter().enumerate() {
            let duration = self.durations.get(step).copied().unwrap_or(0.0);
            let without_duration =
                subgoal.rsplit_once(' ').filter(|_| self.chosen_durations.get(step) == Some(&true));
            let subgoal = without_duration.map_or(subgoal.to_string(), |(call, _)| format!("{call})"));
            text += &format!("{start:.3}: {subgoal}  [{duration}]\n");
            start = (1e3 * (start + duration + SEPARATION) - 1e-6).ceil() / 1e3;
        }
        Some(text)
    }

    fn preamble(&self) -> Option<String> {
        let answer = &self.answer;
        if !answer.plan_complete && answer.status != subgoal_engine::Status::Goal {
            return None;
        }
        let cost = answer.cost.map(|cost| format!("; cost = {cost}\n")).unwrap_or_default();
        let label = if answer.calibrated { "P(goal)" } else { "score" };
        let warnings = self
            .warnings
            .iter()
            .map(|it| format!("; warning: {}\n", it.to_string().replace(char::is_control, " ")));
        Some(format!("; {label} = {:.4}\n{cost}{}", answer.value, warnings.collect::<String>()))
    }
}
