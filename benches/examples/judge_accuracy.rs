//! How often a language model puts two plans in the order that the engine has proved.
//!
//!     cargo run --release --example judge_accuracy -- misses --lm MODEL

use std::sync::{Arc, Mutex};

use clap::{Parser, ValueEnum};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal::engine::{Ask, Outcomes, Stop, Subgoals, Uninformed};
use subgoal::graph::{State, SubgoalId};
use subgoal::language::{Judge, LanguageModel, Method, Question, Reply, Source};
use subgoal::{
    BoxError, Domain, Fact, Limits, Object, Options, Rate, Scene, Search, Skills, Status, Task, quantile,
};

/// The least difference between the values of a pair.
const LEAST_GAP: f64 = 0.05;

const LONGEST_PLAN: usize = 8;

const DISHES: [&str; 10] = ["bowl", "plate", "glass", "cup", "jug", "vase", "pan", "pot", "mug", "saucer"];

/// What the judge is told where it must weigh risks.
const RISKS: &str = "A dish spills 8% of the time by hand. On the tray it spills 1%, or 20% with no cloth; a tall one 15% more.";

const FURTHER_CRITERION: &str = "The plan handles the right things.";

/// A method, the letters, the repeats and the criteria. The first is the default, and each other changes one thing.
type Setting = (Method, usize, usize, usize);
const SETTINGS: [Setting; 6] = [
    (Method::Single, 20, 1, 1),
    (Method::Single, 5, 1, 1),
    (Method::Single, 2, 1, 1),
    (Method::Single, 20, 2, 1),
    (Method::Single, 20, 1, 2),
    (Method::RoundRobin, 20, 2, 1),
];

/// What is wrong with the worse plan of a pair.
#[derive(Clone, Copy, ValueEnum)]
enum Flaw {
    /// It is the better one with two dishes swapped, and cannot reach the goal
    Misses,
    /// It reaches the goal less often
    Riskier,
}

#[derive(Parser)]
struct Arguments {
    flaw: Flaw,
    /// A model's name or folder, or a server's URL
    #[arg(long)]
    lm: String,
    /// Each is in a scene of its own
    #[arg(long, default_value_t = 60)]
    pairs: usize,
    /// Measure only the first so many settings
    #[arg(long, default_value_t = SETTINGS.len())]
    settings: usize,
    /// The docs report seed 0. Tune on others.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// A task in which only the plan's next subgoal may be tried. One that changes nothing is tried again.
struct Following<'a>(&'a Task, &'a [Fact]);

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
        let next = self.1.get(*done).and_then(|call| self.0.applicable_named(state, call));
        Ok(Subgoals::All(Vec::from_iter(next)))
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

fn proved_value(task: &Task, plan: &[Fact]) -> Result<f64, BoxError> {
    let mut search = Search::new(Following(task, plan), Options::default())?;
    let answer = search.run(&(task.start().clone(), 0), &mut Uninformed, &Limits::default())?;
    if answer.stop == Stop::Proved { Ok(answer.value) } else { Err("a plan's value was not proved".into()) }
}

/// A random walk, which may or may not reach the goal.
fn random_plan(task: &Task, rng: &mut Pcg64Mcg) -> Result<Vec<Fact>, BoxError> {
    let (mut state, mut plan) = (task.start().clone(), Vec::new());
    while task.status(&state) == Status::Open && plan.len() < LONGEST_PLAN {
        let Some(&subgoal) = task.applicable(&state).choose(rng) else { break };
        let goes_on = |(next, _): &(State, f64)| {
            *next != state && matches!(task.status(next), Status::Open | Status::Goal)
        };
        let outcomes = task.successors(&state, subgoal)?.into_iter().filter(goes_on);
        let Some((next, _)) = outcomes.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        state = next;
        plan.push(task.call(subgoal));
    }
    Ok(plan)
}

/// Three dishes on the counter, of which the first is to be served, and half of the time the second too.
fn supper(dishes: &[&str], rng: &mut Pcg64Mcg) -> Result<Scene, BoxError> {
    let mut scene = Scene::default();
    for dish in dishes {
        scene.add_object(Object::new(dish, "dish"));
        scene.add_fact(Fact::new("on-counter", [*dish]));
    }
    scene.add_fact(Fact::new("tall", [dishes[rng.random_range(0..dishes.len())]]));
    let served: Vec<_> =
        dishes[..rng.random_range(1..=2)].iter().map(|dish| format!("(served {dish})")).collect();
    scene.set_goal(&format!("(and {})", served.join(" ")))?;
    scene.add_always("(not (spilled))")?;
    Ok(scene)
}

/// A question about two plans in a new scene. The better one stands at the place `better`.
fn question(skills: &Skills, flaw: Flaw, better: usize, rng: &mut Pcg64Mcg) -> Result<Question, BoxError> {
    loop {
        let dishes: Vec<&str> = DISHES.choose_multiple(rng, 3).copied().collect();
        let scene = supper(&dishes, rng)?;
        let task = Task::new(skills.clone(), &scene)?;
        let good = random_plan(&task, rng)?;
        let swapped = |name: &String| match dishes.iter().position(|dish| dish == name) {
            Some(place) => dishes[dishes.len() - 1 - place],
            None => "",
        };
        let bad = match flaw {
            Flaw::Misses => good
                .iter()
                .map(|call| Fact::new(&call.predicate, call.arguments.iter().map(swapped)))
                .collect(),
            Flaw::Riskier => random_plan(&task, rng)?,
        };
        let (of_good, of_bad) = (proved_value(&task, &good)?, proved_value(&task, &bad)?);
        if of_good < of_bad + LEAST_GAP || (of_bad == 0.0) != matches!(flaw, Flaw::Misses) {
            continue;
        }
        let mut plans = [good, bad];
        plans.rotate_left(better);
        let mut question = Question::about_plans(&scene, plans);
        if matches!(flaw, Flaw::Riskier) {
            question.task = format!("{RISKS}\n{}", question.task);
        }
        question.criteria.push(FURTHER_CRITERION.into());
        return Ok(question);
    }
}

/// By how much the first candidate's mean grade is above the second's. It is no number if the judge abstains.
fn margin(model: Arc<dyn LanguageModel>, question: &Question, setting: Setting) -> Result<f64, BoxError> {
    let ((method, letters, repeats, criteria), mut question) = (setting, question.clone());
    question.criteria.truncate(criteria);
    let readings = match Judge::new(model).letters(letters).repeats(repeats).judge(&question, method) {
        Err(subgoal::values::Error::Judge(_)) => return Ok(f64::NAN),
        judgement => judgement?.readings,
    };
    let grade = |candidate| {
        let own = readings.iter().filter(|reading| reading.candidate == candidate);
        let scores: Vec<f64> = own.filter_map(|reading| reading.score).collect();
        scores.iter().sum::<f64>() / scores.len() as f64
    };
    Ok(grade(0) - grade(1))
}

/// It only collects prompts. A local model that gets them all at once runs what they share once, and remembers the replies.
#[derive(Default)]
struct Collector(Mutex<Vec<String>>);

impl LanguageModel for Collector {
    fn grade(&self, prompts: &[String]) -> Result<Vec<Reply>, subgoal::values::Error> {
        self.0.lock().expect("no thread panics").extend_from_slice(prompts);
        Ok(vec![Reply::Unreadable(String::new()); prompts.len()])
    }

    fn fingerprint(&self) -> String {
        String::new()
    }
}

fn main() -> Result<(), BoxError> {
    let arguments = Arguments::parse();
    let skills = Skills::from_pddl(include_str!("../../fixtures/tasks/tray.pddl"), "tray.pddl")?;
    let rng = &mut Pcg64Mcg::seed_from_u64(arguments.seed);
    let questions = (0..arguments.pairs).map(|number| question(&skills, arguments.flaw, number % 2, rng));
    let questions: Vec<_> = questions.collect::<Result<_, _>>()?;
    let (model, settings) =
        (Source::new(&arguments.lm).open()?, &SETTINGS[..arguments.settings.min(SETTINGS.len())]);

    if !arguments.lm.contains("://") {
        let collector = Arc::new(Collector::default());
        for question in &questions {
            settings
                .iter()
                .try_for_each(|&setting| margin(collector.clone(), question, setting).map(drop))?;
        }
        model.grade(&collector.0.lock().expect("no thread panics"))?;
    }
    println!("| method | G | repeats | criteria | right | abstained | median margin |");
    for &setting in settings {
        let mut margins = Vec::new();
        for (number, question) in questions.iter().enumerate() {
            let of_first = margin(model.clone(), question, setting)?;
            margins.push(if number % 2 == 0 { of_first } else { -of_first });
        }
        let right = Rate::of(margins.iter().map(|&margin| margin > 0.0));
        let abstained = margins.iter().filter(|margin| margin.is_nan()).count();
        let median = quantile(margins.iter().map(|margin| margin.abs()), 0.5);
        let (method, letters, repeats, criteria) = setting;
        println!("| {method} | {letters} | {repeats} | {criteria} | {right} | {abstained} | {median:.4} |");
    }
    Ok(())
}
