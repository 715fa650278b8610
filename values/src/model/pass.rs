//! A batch's way through the network: by itself on the processor, and on a GPU with those of other searches.

use candle_core::Tensor;
use subgoal_engine::Batcher;
use subgoal_learn::download;

use super::Model;
use crate::Error;
use crate::network::{CandidateBatch, Candidates, StateBatch, States};

/// Some states, and the candidates to run the heads on. With none, it asks for the cheap terms.
type Query = (States, Option<Candidates>);

/// For each body, the outputs for the states, and those for the candidates. Or else the terms alone.
type Outputs = Vec<Vec<f32>>;

pub(super) type Calls = Batcher<Query, Outputs>;

pub(super) enum Pass<'a> {
    Alone(Alone<'a>),
    /// The trunk runs again for the heads. On a GPU that costs less than to take its output apart and join it anew.
    Shared(&'a Model, &'a Calls, States),
}

pub(super) struct Alone<'a> {
    model: &'a Model,
    batch: StateBatch,
    /// The output of each body's trunk.
    objects: Vec<Tensor>,
}

impl<'a> Pass<'a> {
    pub fn new(model: &'a Model, states: States) -> Result<Self, Error> {
        Ok(match &model.0.calls {
            Some(calls) => Self::Shared(model, calls, states),
            None => Self::Alone(Alone::new(model, states)?),
        })
    }

    /// `[objects * slots, terms]`
    pub fn terms(&self) -> Result<Vec<f32>, Error> {
        match self {
            Self::Alone(alone) => Ok(download(&[alone.terms()?])?),
            Self::Shared(model, calls, states) => Ok(ask(model, calls, (states.clone(), None))?.concat()),
        }
    }

    /// For each body, `[states, 2 * heads]` and then `[candidates, CANDIDATE_OUTPUTS]`.
    pub fn heads(self, candidates: Candidates) -> Result<Outputs, Error> {
        match self {
            Self::Alone(alone) => {
                alone.heads(candidates)?.iter().map(|it| Ok(it.flatten_all()?.to_vec1()?)).collect()
            }
            Self::Shared(model, calls, states) => ask(model, calls, (states, Some(candidates))),
        }
    }
}

impl<'a> Alone<'a> {
    fn new(model: &'a Model, states: States) -> Result<Self, Error> {
        let batch = StateBatch::new(states, model.layout(), model.device())?;
        let objects = model.0.bodies.iter().map(|body| body.describe(&batch)).collect::<Result<_, _>>()?;
        Ok(Self { model, batch, objects })
    }

    fn terms(&self) -> Result<Tensor, Error> {
        Ok(self.model.0.bodies[0].reading(&self.batch, self.objects[0].clone()).terms()?)
    }

    fn heads(&self, candidates: Candidates) -> Result<Vec<Tensor>, Error> {
        let candidates = CandidateBatch::new(candidates, self.model.layout(), self.model.device())?;
        let mut outputs = Vec::new();
        for (body, objects) in self.model.0.bodies.iter().zip(&self.objects) {
            let reading = body.reading(&self.batch, objects.clone());
            outputs.extend([reading.states()?, reading.candidates(&candidates)?]);
        }
        Ok(outputs)
    }
}

impl Model {
    /// Runs a batch of zeros, so that a GPU has loaded its kernels before any search's clock starts.
    pub(super) fn warm_up(&self) -> Result<(), Error> {
        let (states, candidates) = self.layout().blank();
        answer(self, &[(states, Some(candidates))]).map(drop)
    }
}

fn ask(model: &Model, calls: &Calls, query: Query) -> Result<Outputs, Error> {
    calls.ask(query, |queries| Ok(answer(model, &queries)?)).map_err(Error::from_evaluator)
}

/// Runs all `queries` as one batch, with one transfer back.
fn answer(model: &Model, queries: &[Query]) -> Result<Vec<Outputs>, Error> {
    let alone = Alone::new(model, States::joined(queries.iter().map(|it| &it.0)))?;
    let none = Vec::from_iter(queries.iter().map(|(states, _)| Candidates {
        objects: states.owners.len(),
        states: states.count,
        ..Candidates::default()
    }));
    let candidates =
        Vec::from_iter(queries.iter().zip(&none).map(|(query, none)| query.1.as_ref().unwrap_or(none)));

    // Each output comes with the rows that each query has in it, and whether it is for those that have candidates.
    let mut outputs = Vec::new();
    if queries.iter().any(|it| it.1.is_none()) {
        outputs.push((alone.terms()?, Vec::from_iter(candidates.iter().map(|it| it.objects)), false));
    }
    if queries.iter().any(|it| it.1.is_some()) {
        let rows = [|it: &&Candidates| it.states, |it: &&Candidates| it.owners.len()];
        let heads = alone.heads(Candidates::joined(candidates.iter().copied()))?.into_iter();
        outputs.extend(
            heads
                .zip(rows.iter().cycle())
                .map(|(it, rows)| (it, candidates.iter().map(rows).collect(), true)),
        );
    }
    let numbers = download(&Vec::from_iter(outputs.iter().map(|it| it.0.clone())))?;
    let (mut replies, mut rest) = (vec![Outputs::new(); queries.len()], &numbers[..]);
    for (output, rows, is_of_heads) in outputs {
        let width = output.elem_count() / rows.iter().sum::<usize>().max(1);
        for ((reply, query), rows) in replies.iter_mut().zip(queries).zip(rows) {
            let own;
            (own, rest) = rest.split_at(rows * width);
            reply.extend((query.1.is_some() == is_of_heads).then(|| own.to_vec()));
        }
    }
    Ok(replies)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use subgoal_graph::{Loading, Scene, Skills, Task};
    use subgoal_learn::Device;

    use super::*;

    #[test]
    fn a_query_gets_the_same_numbers_in_any_company_as_alone() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures");
        let skills =
            Skills::from_pddl(include_str!("../../../fixtures/tasks/stacking.pddl"), "domain").unwrap();
        let small =
            Scene::from_json(include_str!("../../../fixtures/tasks/stacking-3.json"), "small").unwrap();
        let large =
            Scene::from_pddl(include_str!("../../../fixtures/tasks/stacking-7.pddl"), "large").unwrap();
        let log = crate::collect(&skills, std::slice::from_ref(&small), &crate::Collecting::new(20), &|_| {})
            .unwrap();
        let model =
            crate::train(&skills, &log, &crate::Training::default().steps(12).budget(0), &|_| {}).unwrap().0;
        let query = |(scene, has_candidates): (&Scene, bool)| {
            let (task, layout) =
                (Task::load(skills.clone(), scene, &Loading::default()).unwrap(), model.layout());
            let frame = layout.encode_state(&task, &layout.encode_task(&task), task.start());
            let candidates =
                layout.encode_candidates(&task, &frame, task.start(), &task.applicable(task.start()));
            (frame.rows, has_candidates.then_some(candidates))
        };
        let queries = [(&small, false), (&large, true), (&large, false), (&small, true)].map(query);
        for ((states, candidates), reply) in queries.iter().cloned().zip(answer(&model, &queries).unwrap()) {
            let calls = Calls::default();
            for pass in [Pass::new(&model, states.clone()).unwrap(), Pass::Shared(&model, &calls, states)] {
                let own = match candidates.clone() {
                    Some(candidates) => pass.heads(candidates).unwrap(),
                    None => vec![pass.terms().unwrap()],
                };
                assert!(own.iter().all(|it| it.iter().any(|&it| it != 0.0)));
                assert_eq!(own, reply);
            }
        }
        model.warm_up().unwrap();
        Model::load(&fixtures.join("models/tote-packing/value"), Device::Cpu).unwrap().warm_up().unwrap();
    }
}
