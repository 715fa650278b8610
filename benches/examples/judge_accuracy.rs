//! How often a language model puts two plans in the order that the engine has proved.
//!
//!     cargo run --release --example judge_accuracy -- fixtures/tasks/tray.pddl --lm MODEL --about TEXT

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Parser;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;
use subgoal_benches::Rate;
use subgoal_engine::{
    Ask, BoxError, Domain, Limits, Options, Outcomes, Search, Status, Stop, Subgoals, Uninformed,
};
use subgoal_graph::{Loading, State, SubgoalId, Task, read_task};
use subgoal_values::language::{Judge, Method, Question, Source};

/// The least difference between the values of a pair.
const LEAST_GAP: f64 = 0.05;

/// Scores closer than this are a tie.
const TIE: f64 = 1e-3;

const LONGEST_PLAN: usize = 20;

const FURTHER_CRITERIA: [&str; 2] = ["The plan avoids risky steps.", "The steps are in a sensible order."];

#[derive(Parser)]
struct Arguments {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// A model's name or folder, or a server's URL
    #[arg(long)]
    lm: String,
    /// What the judge is told of the skills' risks
    #[arg(long, default_value = "")]
    about: String,
    #[arg(long, default_value_t = 100)]
    pairs: usize,
}

/// A task in which only the plan's next subgoal may be tried. One that changes nothing is tried again.
struct Following<'a>(&'a Task, &'a [SubgoalId]);

impl Domain for Following<'_> {
    type State = (State, usize);
    type Subgoal = SubgoalId;

    fn status(&self, (state, _): &Self::State) -> Status {
        self.0.status(state)
    }

    fn subgoals(
        &self,
        (state, done): &Self::State,
        _: Ask<SubgoalId>,
    ) -> Result<Subgoals<SubgoalId>, BoxError> {
        Ok(Subgoals::All(
            self.0.applicable(state).into_iter().filter(|it| self.1.get(*done) == Some(it)).collect(),
        ))
    }

    fn outcomes(
        &self,
        (state, done): &Self::State,
        subgoal: &SubgoalId,
        _: u64,
    ) -> Result<Outcomes<Self::State>, BoxError> {
        let counted =
            |(next, chance): (State, f64)| ((next.clone(), done + usize::from(next != *state)), chance);
        Ok(Outcomes::Listed(self.0.successors(state, *subgoal)?.into_iter().map(counted).collect()))
    }
}

/// A random way to the goal with its proved value, if the walk finds one.
fn random_plan(task: &Task, rng: &mut Pcg64Mcg) -> Result<Option<(Vec<SubgoalId>, f64)>, BoxError> {
    let (mut state, mut plan) = (task.start().clone(), Vec::new());
    while task.status(&state) == Status::Open && plan.len() < LONGEST_PLAN {
        let Some(&subgoal) = task.applicable(&state).choose(rng) else { break };
        let goes_on = |(next, _): &(State, f64)| {
            *next != state && matches!(task.status(next), Status::Open | Status::Goal)
        };
        let outcomes = task.successors(&state, subgoal)?.into_iter().filter(goes_on);
        let Some((next, _)) = outcomes.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        state = next;
        plan.push(subgoal);
    }
    let mut search = Search::new(Following(task, &plan), Options::default())?;
    let answer = search.run(&(task.start().clone(), 0), &mut Uninformed, &Limits::default())?;
    Ok((answer.stop == Stop::Proved && answer.value > 0.0).then(|| (plan.clone(), answer.value)))
}

fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    let (skills, scene) = read_task(&arguments.files, &Loading::default())?;
    let (task, mut rng) = (Task::new(skills, &scene)?, Pcg64Mcg::seed_from_u64(0));
    let (mut questions, mut met) = (Vec::new(), BTreeSet::new());
    for _ in 0..1000 * arguments.pairs {
        let (Some(one), Some(other)) = (random_plan(&task, &mut rng)?, random_plan(&task, &mut rng)?) else {
            continue;
        };
        if one.1 >= other.1 + LEAST_GAP && met.insert([one.0.clone(), other.0.clone()]) {
            // The better plan stands first in every other question.
            let (better, mut plans) = (questions.len() % 2, [one.0, other.0]);
            plans.rotate_left(better);
            let mut question =
                Question::about_plans(&scene, plans.map(|plan| plan.into_iter().map(|it| task.call(it))));
            question.task = format!("{}\n{}", arguments.about, question.task);
            question.criteria.extend(FURTHER_CRITERIA.map(String::from));
            questions.push((question, better));
        }
        if questions.len() == arguments.pairs {
            break;
        }
    }

    let model = Source::new(arguments.lm).open()?;
    let (single, pair) = (Method::Single, Method::RoundRobin);
    // The largest come first, so that a local model has the later ones' prompts in its memory.
    let settings = [
        (single, 20, 2, 3),
        (single, 20, 1, 3),
        (single, 20, 2, 1),
        (single, 20, 1, 1),
        (single, 5, 1, 1),
        (single, 2, 1, 1),
        (pair, 20, 4, 1),
        (pair, 20, 2, 3),
        (pair, 20, 2, 1),
        (pair, 20, 1, 1),
        (pair, 5, 2, 1),
        (pair, 2, 2, 1),
    ];
    println!("| method | G | repeats | criteria | right, of those not tied | tied or abstained | coverage |");
    for (method, letters, repeats, criteria) in settings {
        let judge = Judge::new(model.clone()).letters(letters).repeats(repeats);
        let (mut margins, mut coverage) = (Vec::new(), 0.0);
        for (question, better) in &questions {
            let mut question = question.clone();
            question.criteria.truncate(criteria);
            let judgement = match judge.judge(&question, method) {
                Err(subgoal_values::Error::Judge(_)) => None,
                judgement => Some(judgement?),
            };
            let grade = |candidate| {
                let own = judgement.iter().flat_map(|it| &it.readings).filter(|it| it.candidate == candidate);
                let scores: Vec<f64> = own.filter_map(|reading| reading.score).collect();
                scores.iter().sum::<f64>() / scores.len() as f64
            };
            margins.push(grade(*better) - grade(1 - better));
            coverage += judgement.map_or(0.0, |it| it.coverage) / questions.len() as f64;
        }
        let right = Rate::of(margins.iter().filter(|margin| margin.abs() >= TIE).map(|&margin| margin > 0.0));
        let tied = Rate::of(margins.iter().map(|margin| margin.is_nan() || margin.abs() < TIE));
        println!("| {method} | {letters} | {repeats} | {criteria} | {right} | {tied} | {coverage:.2} |");
    }
    Ok(())
}
