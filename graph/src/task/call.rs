//! A subgoal by name.

use std::fmt;
use std::ops::Deref;

use serde::{Serialize, Serializer};

use super::{SubgoalId, Task};
use crate::{Error, Fact};

/// A skill with its arguments and control values. It is also its text, such as `(place box bin 0.25 0.1)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    text: String,
    control: Vec<f64>,
}

impl Call {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text[1..self.text.len() - 1].split(' ')
    }

    /// The skill's name.
    pub fn skill(&self) -> &str {
        self.words().next().unwrap_or_default()
    }

    /// The objects' names.
    pub fn arguments(&self) -> Vec<&str> {
        self.words().skip(1).take(self.words().count() - 1 - self.control.len()).collect()
    }

    /// The control values.
    pub fn control(&self) -> &[f64] {
        &self.control
    }
}

impl Deref for Call {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl PartialEq<&str> for Call {
    fn eq(&self, text: &&str) -> bool {
        self.text == *text
    }
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.text)
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl Task {
    /// A subgoal by name.
    pub fn named(&self, subgoal: SubgoalId) -> Call {
        Call { text: self.name(subgoal), control: self.control(subgoal).to_vec() }
    }

    /// Fails unless `call` is a skill with objects of the scene and a number for each control. It need not be applicable.
    pub fn check_call(&self, call: &Fact) -> Result<(), Error> {
        let refuse = |cause: String| Err(self.frame.place.error(format!("{call} is no subgoal: {cause}")));
        let fits = |parameters: usize, controls: usize| parameters + controls == call.arguments.len();
        let mut skills = self.skills().parts.skills.iter().filter(|skill| skill.name == call.predicate);
        let Some(skill) = skills.find(|skill| fits(skill.parameters.len(), skill.controls.len())) else {
            return refuse(format!("no skill `{}` takes {} arguments", call.predicate, call.arguments.len()));
        };
        let (objects, values) = call.arguments.split_at(skill.parameters.len());
        if let Some(name) = objects.iter().find(|name| self.frame.objects.find(name).is_none()) {
            return refuse(format!("the scene has no object `{name}`"));
        }
        match values.iter().find(|value| !value.parse().is_ok_and(f64::is_finite)) {
            Some(value) => refuse(format!("`{value}` is no number")),
            None => Ok(()),
        }
    }
}
