//! A domain written in Python, and its search.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PySet};
use subgoal::engine::{self, Ask, Evaluation, Evaluator, Leaf, Outcomes, Subgoals, Uninformed};
use subgoal::{BoxError, Domain, Status};

use crate::error::{InputError, Raise, callback, deferring, to_json};
use crate::evaluator::Columns;
use crate::hashing::Hashes;
use crate::settings::config;

/// What a state is taken to weigh on Python's heap, for the memory cap.
const STATE_BYTES: usize = 256;

/// Any hashable object, with its hash.
#[derive(Clone)]
pub struct Item {
    pub object: Arc<Py<PyAny>>,
    hash: u64,
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
            && (self.object.is(&*other.object)
                || deferring(|py| self.object.bind(py).eq(&*other.object)).unwrap_or(false))
    }
}

impl Eq for Item {}

impl Hash for Item {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.hash.hash(hasher);
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .write_str(&deferring(|py| self.object.bind(py).str()?.extract::<String>()).unwrap_or_default())
    }
}

/// A state. Its status is asked for at once, since the engine's question for it cannot fail.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct State {
    item: Item,
    status: Status,
}

pub fn status(name: &str) -> PyResult<Status> {
    match name {
        "open" => Ok(Status::Open),
        "goal" => Ok(Status::Goal),
        "failed" => Ok(Status::Failed),
        "dead-end" => Ok(Status::DeadEnd),
        _ => Err(InputError::new_err(format!(
            "a status is 'open', 'goal', 'failed' or 'dead-end', not {name:?}"
        ))),
    }
}

/// The callables of a domain, as `_hooks.rules` gathers them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Rules {
    status: Py<PyAny>,
    subgoals: Py<PyAny>,
    /// Whether `subgoals` is a proposer.
    proposes: bool,
    outcomes: Py<PyAny>,
    /// Whether `outcomes` is a simulator.
    samples: bool,
    cost: Option<Py<PyAny>>,
    evaluator: Option<Py<PyAny>>,
    #[pyo3(default, from_py_with = no_hashes)]
    hashes: Hashes,
}

fn no_hashes(_: &Bound<PyAny>) -> PyResult<Hashes> {
    Ok(Hashes::default())
}

impl Rules {
    fn item(&self, object: Bound<PyAny>) -> PyResult<Item> {
        Ok(Item { hash: self.hashes.of(&object)?, object: Arc::new(object.unbind()) })
    }

    /// A set's own order differs from one process to the next.
    fn items(&self, objects: Bound<PyAny>) -> PyResult<Vec<Item>> {
        let mut items = objects.try_iter()?.map(|object| self.item(object?)).collect::<PyResult<Vec<_>>>()?;
        if objects.is_instance_of::<PySet>() || objects.is_instance_of::<PyFrozenSet>() {
            items.sort_by_key(|item| item.hash);
        }
        Ok(items)
    }

    pub fn state(&self, object: Bound<PyAny>) -> PyResult<State> {
        let status = status(self.status.bind(object.py()).call1((&object,))?.extract()?)?;
        Ok(State { item: self.item(object)?, status })
    }

    pub fn evaluator(self: Arc<Self>) -> impl Evaluator<State, Item> {
        move |leaves: &[Leaf<State, Item>]| -> Result<Vec<Evaluation>, BoxError> {
            let Some(hook) = &self.evaluator else { return Uninformed.evaluate(leaves) };
            let columns: Columns = callback(|py| {
                let states: Vec<_> = leaves.iter().map(|leaf| &*leaf.state.item.object).collect();
                let subgoals: Vec<Vec<_>> =
                    leaves.iter().map(|leaf| leaf.subgoals.iter().map(|it| &*it.object).collect()).collect();
                hook.bind(py).call1((states, subgoals))?.extract()
            })?;
            columns.evaluations(leaves, || Uninformed.evaluate(leaves))
        }
    }
}

impl Domain for Rules {
    type State = State;
    type Subgoal = Item;

    fn status(&self, state: &State) -> Status {
        state.status
    }

    fn subgoals(&self, state: &State, ask: Ask<Item>) -> Result<Subgoals<Item>, BoxError> {
        callback(|py| {
            let (subgoals, state) = (self.subgoals.bind(py), &*state.item.object);
            if !self.proposes {
                return self.items(subgoals.call1((state,))?).map(Subgoals::All);
            }
            let known: Vec<_> = ask.known.iter().map(|it| &*it.object).collect();
            self.items(subgoals.call1((state, ask.count, known, ask.seed))?).map(Subgoals::Proposed)
        })
    }

    fn outcomes(&self, state: &State, subgoal: &Item, seed: u64) -> Result<Outcomes<State>, BoxError> {
        callback(|py| {
            let (outcomes, state, subgoal) = (self.outcomes.bind(py), &*state.item.object, &*subgoal.object);
            if self.samples {
                return self.state(outcomes.call1((state, subgoal, seed))?).map(Outcomes::Sampled);
            }
            let outcome = |pair: PyResult<Bound<PyAny>>| {
                let (next, probability) = pair?.extract()?;
                Ok((self.state(next)?, probability))
            };
            let listed = outcomes.call1((state, subgoal))?;
            let listed: Vec<_> = if listed.is_none() {
                Vec::new()
            } else {
                listed.try_iter()?.map(outcome).collect::<PyResult<_>>()?
            };
            if listed.is_empty() {
                let cause = "`outcomes` returned nothing; for a certain failure, give a state whose status is 'failed'";
                return Err(InputError::new_err(cause));
            }
            Ok(Outcomes::Listed(listed))
        })
    }

    fn cost(&self, state: &State, subgoal: &Item) -> Option<f64> {
        let cost = self.cost.as_ref()?;
        deferring(|py| cost.bind(py).call1((&*state.item.object, &*subgoal.object))?.extract())
    }

    fn heap_bytes(&self, _: &State) -> usize {
        STATE_BYTES
    }
}

/// An answer, in which each subgoal is a place in the list that comes with it.
type Encoded = (String, Vec<Py<PyAny>>);

fn encoded(py: Python, answer: engine::Answer<Item>) -> PyResult<Encoded> {
    let mut subgoals = Vec::new();
    let answer = answer.map(|subgoal| {
        subgoals.push(subgoal.object.clone_ref(py));
        subgoals.len() - 1
    });
    Ok((to_json(&answer)?, subgoals))
}

#[pyclass]
pub struct Search(engine::Search<Arc<Rules>>);

#[pymethods]
impl Search {
    #[new]
    fn new(rules: Rules, settings: &str) -> PyResult<Self> {
        engine::Search::new(Arc::new(rules), config(settings)?.for_any_domain().options().serial(true))
            .map(Self)
            .raise()
    }

    /// It keeps the GIL, which the callbacks hand round as any Python code does. Letting it go between them would
    /// cost a whole switch interval to get it back each time, whenever another thread is busy.
    fn plan(&mut self, state: Bound<PyAny>, settings: &str) -> PyResult<Encoded> {
        let (py, rules) = (state.py(), Arc::clone(self.0.domain()));
        let (state, limits) = (rules.state(state)?, config(settings)?.limits());
        encoded(py, self.0.run(&state, &mut rules.evaluator(), &limits).raise()?)
    }

    /// The same for each of `states`, in graphs of their own. A call of the evaluator has up to `together` leaves.
    fn plan_many(
        &self,
        py: Python,
        states: Vec<Bound<PyAny>>,
        together: usize,
        settings: &str,
    ) -> PyResult<Vec<Encoded>> {
        let (rules, limits) = (self.0.domain(), config(settings)?.limits());
        let states: Vec<State> = states.into_iter().map(|it| rules.state(it)).collect::<PyResult<_>>()?;
        let searches =
            states.iter().map(|_| engine::Search::new(Arc::clone(rules), self.0.options().clone()));
        let mut searches: Vec<_> = searches.collect::<Result<_, _>>().raise()?;
        let evaluator = &mut Arc::clone(rules).evaluator();
        let answers =
            engine::Search::run_many(searches.iter_mut().zip(&states), evaluator, together, &limits);
        answers.raise()?.into_iter().map(|answer| encoded(py, answer)).collect()
    }

    fn forget(&mut self) {
        self.0.clear();
        self.0.domain().hashes.clear();
    }
}
