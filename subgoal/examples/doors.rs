//! Trains and runs an agent in a world of its own. A cart leaves by one of two doors. It jams in the narrow one, of
//! which the skills know nothing, so the value network must learn that.

use std::sync::Arc;

use subgoal::*;

/// The scenario: skills, and a world for each case.
pub struct Doors;

impl Scenario for Doors {
    fn name(&self) -> String {
        "doors".into()
    }

    fn skills(&self) -> Skills {
        let text = "(define (domain doors) (:predicates (outside))
          (:action leave :parameters (?door) :effect (outside)))";
        Skills::from_pddl(text, "doors.pddl").expect("the skills are valid")
    }

    fn world(&self, case: &Case) -> Result<SceneWorld, BoxError> {
        let narrow = ["left", "right"][case.scene_seed() as usize % 2];
        Ok(Box::new(Hall { narrow, door: String::new(), at: 0.0 }))
    }
}

/// The world. An action is how far the cart rolls, and it is outside from 1 on.
struct Hall {
    narrow: &'static str,
    door: String,
    at: f32,
}

impl World for Hall {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn scene(&mut self) -> Result<Scene, BoxError> {
        let mut scene = Scene::default();
        for door in ["left", "right"] {
            let width = if door == self.narrow { 0.4 } else { 0.9 };
            scene.add_object(Object::new(door, "object").with("width", [width]));
        }
        if self.at >= 1.0 {
            scene.add_fact(Fact::new("outside", []));
        }
        scene.set_goal("(outside)")?;
        Ok(scene)
    }

    fn observe(&mut self, subgoal: &Subgoal) -> Result<Observation, BoxError> {
        self.door.clone_from(&subgoal.call.arguments[0]);
        Ok(Observation::new("leave", vec![self.at]))
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        self.at += action[0];
        Ok(if self.at > 0.5 && self.door == self.narrow { Status::Failed } else { Status::Open })
    }

    fn expert(&mut self, _: &Subgoal, _: u64) -> Result<(Vec<f32>, bool), BoxError> {
        Ok((vec![0.125], self.at >= 1.0))
    }

    fn shapes(&mut self) -> Result<Vec<Solid>, BoxError> {
        Ok(vec![Solid::cuboid(Some("the-cart".into()), "gripper", [self.at, 0.0, 0.1], [0.2; 3])])
    }
}

/// The expert's successes train the policy. That policy's own successes and failures train the value network.
pub fn train() -> Result<(FlowPolicy, Model), Error> {
    let shown = record_demonstrations(&Doors, 60, 0, &|_| {})?;
    let (policy, _) = train_policy(&shown, &PolicyTraining::default().horizon(4).steps(200), &|_| {})?;

    let acting = Acting { explore: 1.0, ..Acting::default() };
    let exploring = Config { policy: Some(policy.clone().into()), acting, ..Config::default() };
    let log = Trial::new(Arc::new(Doors), exploring)?.record(200, &|_| {})?;
    let (model, _) = train_value(&Doors.skills(), &log, &Training::default().steps(300), &|_| {})?;
    Ok((policy, model))
}

fn main() -> Result<(), Error> {
    let (policy, model) = train()?;
    for (name, model) in [("With no model", None), ("With the model", Some(model))] {
        let config = Config { policy: Some(policy.clone().into()), model, ..Config::default() };
        let results = Trial::new(Arc::new(Doors), config)?.evaluate(100, None, &|_, _| Ok(()))?;
        println!("{name}:\n{results}\n");
    }
    Ok(())
}
