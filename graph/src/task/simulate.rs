//! Outcomes from the user's simulator.

use subgoal_engine::{Attempt, BoxError, Domain, Outcomes, Simulated};

use super::{SubgoalId, Task};
use crate::{Error, Fact, Place, Scene, Simulation, State};

impl Task {
    /// With a simulator a state keeps its whole scene, less the derived facts.
    pub(super) fn keep_if_simulated(&self, state: State, scene: &Scene) -> State {
        if !self.ground.is_simulated {
            return state;
        }
        let mut scene = scene.clone();
        scene.facts.retain(|(fact, _)| !self.skills().derives(&fact.predicate));
        state.keeping(scene)
    }

    /// What a subgoal is expected to lead to, for uses outside a search. A simulator that is not noisy is asked, and
    /// its failure gives no state. Otherwise these are the [successors](Self::successors) that the skill states.
    pub fn expected_successors(&self, state: &State, subgoal: SubgoalId) -> Result<Vec<(State, f64)>, Error> {
        if self.simulated() != Simulated::Exactly {
            return self.successors(state, subgoal);
        }
        Ok(match self.simulate_all(&[Attempt::new(state, &subgoal, 0)])?.pop() {
            Some(Outcomes::Certain(after)) => vec![(after, 1.0)],
            _ => Vec::new(),
        })
    }

    pub(super) fn simulate_all(
        &self,
        batch: &[Attempt<State, SubgoalId>],
    ) -> Result<Vec<Outcomes<State>>, Error> {
        let Some(simulator) = self.skills().simulator() else {
            let listed =
                |it: &Attempt<State, SubgoalId>| self.successors(it.state, *it.subgoal).map(Outcomes::Listed);
            return batch.iter().map(listed).collect();
        };
        let failed =
            |subgoal: String, cause: BoxError| Error::Callback { callback: "simulator", subgoal, cause };
        let simulation = |attempt: &Attempt<State, SubgoalId>| Simulation {
            scene: self.scene(attempt.state),
            subgoal: self.call(self.without_control(*attempt.subgoal)),
            control: self.control(*attempt.subgoal).to_vec(),
            // Seeds of 32 bits suit every library's generator.
            seed: (attempt.seed >> 32) ^ (attempt.seed & u64::from(u32::MAX)),
        };
        let whole = || match batch {
            [only] => self.name(*only.subgoal),
            _ => format!("a batch of {} subgoals", batch.len()),
        };
        let simulations: Vec<Simulation> = batch.iter().map(simulation).collect();
        let scenes = simulator.simulate_all(&simulations).map_err(|cause| failed(whole(), cause))?;
        if scenes.len() != batch.len() {
            return Err(failed(whole(), format!("it gave {} results", scenes.len()).into()));
        }
        let outcomes = |(attempt, scene): (&Attempt<State, SubgoalId>, Option<Scene>)| {
            let Some(scene) = scene else { return Ok(Outcomes::Listed(Vec::new())) };
            let state = self
                .state_after(attempt.state, scene)
                .map_err(|cause| failed(self.name(*attempt.subgoal), cause))?;
            Ok(Outcomes::Certain(state))
        };
        batch.iter().zip(scenes).map(outcomes).collect()
    }

    fn state_after(&self, before: &State, mut scene: Scene) -> Result<State, BoxError> {
        scene.place = Place::new("its scene", 0);
        scene.goal.clone_from(&self.scene.goal);
        scene.constraints.clone_from(&self.scene.constraints);
        scene.metric.clone_from(&self.scene.metric);
        scene.ids.clone_from(&self.scene.ids);
        let scene = scene.read_flags(self.skills())?;
        check_finite(&scene)?;
        if let Some(lost) = self.numbers(before).into_keys().find(|term| scene.number(term).is_none()) {
            return Err(format!("its scene has no number for {lost}").into());
        }
        let (frame, start) = self.frame_of(&scene)?;
        let state = self.state_from(&start, &scene).filter(|_| frame.shape == self.frame.shape);
        Ok(state
            .ok_or("its scene must have the same objects as the one that it was given, of the same types")?)
    }
}

fn check_finite(scene: &Scene) -> Result<(), String> {
    let mut checked = Ok(());
    scene.visit_numbers(|function, arguments, value| {
        if !value.is_finite() {
            let term = Fact { predicate: function.to_owned(), arguments: arguments.to_vec() };
            checked = Err(format!("it gave {value} for {term}, which is not a finite number"));
        }
    });
    checked
}
