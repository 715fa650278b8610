//! The standard deviations that a scene gives: `x_std` is that of `x`.

use super::{Frame, Ground, Start, Tuple};
use crate::expression::{Comparison, Expression, Input, Real};
use crate::{Error, Fact, Scene};

const SUFFIXES: [&str; 5] = ["std", "stddev", "stdev", "sd", "sigma"];

/// What `name` is the standard deviation of, going by its form.
pub(super) fn deviating(name: &str) -> Option<&str> {
    name.rsplit_once(['_', '-']).filter(|(_, suffix)| SUFFIXES.contains(suffix)).map(|(base, _)| base)
}

/// How far off a number may be.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Deviation {
    size: Real,
    /// A number that a skill assigns is exact once it has left this value.
    while_at: Option<Real>,
}

impl Frame {
    /// Takes the deviations of the numbers that are read, and has states hold those. A simulator reads them for itself.
    pub(super) fn add_deviations(&mut self, scene: &Scene) -> Result<(), Error> {
        if !self.reads_numbers() || self.skills.is_simulated() {
            return Ok(());
        }
        let mut given: Vec<(Fact, &[f64], u32)> = Vec::new();
        for object in &scene.objects {
            let own = object.attributes.iter().filter(|(name, _)| deviating(name).is_some());
            given
                .extend(own.map(|(name, sizes)| (Fact::new(name, [&*object.name]), &sizes[..], object.line)));
        }
        let own = scene.numbers.iter().filter(|(term, _)| deviating(&term.predicate).is_some());
        given.extend(own.map(|(term, (size, line))| (term.clone(), std::slice::from_ref(size), *line)));
        for (name, sizes, line) in given {
            let place = scene.place.at(line);
            for (function, index) in self.read_functions(deviating(&name.predicate).unwrap_or_default()) {
                let term = Fact {
                    predicate: self.skills.parts.vocabulary.functions.name(function).into(),
                    ..name.clone()
                };
                let Some(value) = scene.number(&term) else { continue };
                let functions = &self.skills.parts.vocabulary.functions;
                if functions.get(&name.predicate).is_some_and(|it| self.skills.is_updated(it)) {
                    let cause = "but a skill changes it; give each scene its own, or rename it if it means something else";
                    return Err(place.error(format!("{name} is the standard deviation of {term}, {cause}")));
                }
                let size =
                    if let [all] = sizes { Some(all) } else { index.and_then(|index| sizes.get(index)) };
                let Some(&size) = size.filter(|size| **size >= 0.0 && size.is_finite()) else {
                    return Err(place.error(format!(
                        "{name} is {sizes:?}; expected a standard deviation for {term}, 0 or more"
                    )));
                };
                if size > 0.0 {
                    let while_at = self.is_assigned(function).then(|| Real::new(value));
                    let term: Tuple = self.resolve_number(&term, value, &place)?;
                    self.deviations.insert(term, Deviation { size: Real::new(size), while_at });
                    self.roles[function as usize].is_tracked = true;
                }
            }
        }
        Ok(())
    }

    /// The functions that are read and stand for `attribute`, each with its place if that is a list.
    fn read_functions(&self, attribute: &str) -> Vec<(u32, Option<usize>)> {
        let own = self.skills.function_spelt(attribute).map(|it| it.0);
        let functions = self.skills.parts.vocabulary.functions.iter().zip(0..);
        let read = functions.filter(|it| self.roles[it.1 as usize].is_read);
        read.filter_map(|(name, function)| match crate::scene::list_element(name) {
            _ if Some(name) == own => Some((function, None)),
            Some((list, index)) if list == attribute => Some((function, Some(index))),
            _ => None,
        })
        .collect()
    }
}

impl Ground {
    pub(super) fn add_deviations(&mut self, frame: &Frame, start: &Start) -> Result<(), Error> {
        let own = self.numeric.numbers.list.iter().map(|term| frame.deviations.get(term).copied());
        if own.clone().all(|it| it.is_none()) {
            return Ok(());
        }
        self.deviations = own.collect();
        let numbers = self.numeric.read(&start.numbers).unwrap_or_default();
        let (mut tested, mut computed_from) = (self.watched(), Vec::new());
        for subgoal in &self.subgoals {
            subgoal.effect.visit(&mut |part| {
                part.conditional.iter().for_each(|it| tested.extend(self.comparisons_in(&it.0)));
                for update in &part.updates {
                    computed_from.extend(
                        (update.operation.is_some() && !update.is_additive()).then_some(update.target),
                    );
                    update.amount.visit(&mut |input| {
                        if let Input::Number(&number) = input {
                            computed_from.push(number);
                        }
                    });
                }
            });
        }
        let tested = tested.into_iter().flat_map(Comparison::numbers).filter(|_| frame.is_partly_observed());
        let tested = tested.map(|it| (it, "beside hidden facts only a precondition may test it"));
        let mut misused = computed_from
            .into_iter()
            .map(|it| (it, "no effect may scale it or compute from it"))
            .chain(tested);
        match misused.find(|it| self.deviation(it.0, &numbers) > 0.0) {
            Some((number, rule)) => {
                let term = frame.describe_number(&self.numeric.numbers.list[number as usize]);
                Err(frame.place.error(format!("{term} has a standard deviation, so {rule}")))
            }
            None => Ok(()),
        }
    }

    /// The standard deviation of a number, among these `numbers`.
    pub fn deviation(&self, number: u32, numbers: &[Real]) -> f64 {
        let own = self.deviations.get(number as usize).copied().flatten();
        own.filter(|it| it.while_at.is_none_or(|value| value == numbers[number as usize]))
            .map_or(0.0, |it| it.size.get())
    }

    /// The standard deviation of the difference between the two sides of `comparison`, to the first order.
    pub fn spread(&self, comparison: &Comparison, numbers: &[Real], controls: &[f64]) -> f64 {
        let moved_by = |moved: Option<u32>| {
            let side = |side: &Expression| {
                side.evaluate(&|input| match input {
                    Input::Number(&it) if Some(it) == moved => {
                        numbers[it as usize].get() + self.deviation(it, numbers)
                    }
                    Input::Number(&it) => numbers[it as usize].get(),
                    Input::Control(control) => controls.get(control).copied().unwrap_or(f64::NAN),
                })
            };
            side(&comparison.left) - side(&comparison.right)
        };
        let unsure = comparison.numbers().into_iter().filter(|&it| self.deviation(it, numbers) > 0.0);
        unsure.fold(0.0, |spread: f64, number| spread.hypot(moved_by(Some(number)) - moved_by(None)))
    }

    pub fn comparisons_in(&self, condition: &crate::condition::Condition) -> Vec<&Comparison> {
        let mut all = Vec::new();
        condition.visit(&mut |literal| {
            all.extend(
                literal
                    .as_drawn()
                    .map_or(self.numeric.comparison(literal.fact()), |it| self.numeric.drawn.get(it)),
            );
        });
        all
    }

    /// The comparisons that the goal, the failure set or a rule reads.
    pub fn watched(&self) -> Vec<&Comparison> {
        let rules = self.rules.heads().iter().flat_map(|&head| self.rules.of(head)).map(|rule| &rule.body);
        [&self.goal, &self.always].into_iter().chain(rules).flat_map(|it| self.comparisons_in(it)).collect()
    }
}
