//! A scene's numbers, by the names that PDDL gives them.
//!
//! `(x can)` is the attribute `x` of the object `can`, and `(box-2 can)` is element 2, counted from 0, of its list `box`.
//! The scene itself holds any other number, such as `(battery)` or `(distance a b)`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Fact, Object, Scene};

/// Numbers by name, such as `(battery)` or `(x can)`.
pub type Numbers = BTreeMap<Fact, f64>;

/// The list attribute and the place in it that a function such as `box-2` names.
pub(crate) fn list_element(function: &str) -> Option<(&str, usize)> {
    let (attribute, index) = function.rsplit_once('-')?;
    Some((attribute, index.parse().ok()?))
}

impl Object {
    /// The number that `function` names: an attribute of one number, or one number of a list.
    pub fn number(&self, function: &str) -> Option<f64> {
        if let Some(numbers) = self.attributes.get(function) {
            return if let [only] = numbers[..] { Some(only) } else { None };
        }
        let (attribute, index) = list_element(function)?;
        self.attributes.get(attribute)?.get(index).copied()
    }

    fn set_number(&mut self, function: &str, value: f64) {
        if !self.attributes.contains_key(function)
            && let Some((attribute, index)) = list_element(function)
            && let Some(element) = self.attributes.get_mut(attribute).and_then(|list| list.get_mut(index))
        {
            *element = value;
        } else {
            self.attributes.insert(function.to_owned(), vec![value]);
        }
    }
}

impl Scene {
    /// The number that `term` names, if the scene has it.
    pub fn number(&self, term: &Fact) -> Option<f64> {
        let folded = (!self.ids.is_empty()).then(|| term.clone().folded());
        let term = folded.as_ref().unwrap_or(term);
        if let Some(&(number, _)) = self.numbers.get(term) {
            return Some(number);
        }
        let [name] = &term.arguments[..] else { return None };
        self.objects.iter().filter(|object| object.name == *name).find_map(|it| it.number(&term.predicate))
    }

    /// All its numbers. Those of a list attribute are named `(box-0 can)`, `(box-1 can)` and so on.
    pub fn numbers(&self) -> Numbers {
        let mut all = Numbers::new();
        self.visit_numbers(|function, arguments, number| {
            all.insert(Fact { predicate: function.to_owned(), arguments: arguments.to_vec() }, number);
        });
        all
    }

    /// Calls `visit` with the function, the arguments and the value of each number. Unlike
    /// [`numbers`](Self::numbers), it builds no map.
    pub fn visit_numbers(&self, mut visit: impl FnMut(&str, &[String], f64)) {
        for object in &self.objects {
            let arguments = std::slice::from_ref(&object.name);
            for (attribute, numbers) in &object.attributes {
                if let [only] = numbers[..] {
                    visit(attribute, arguments, only);
                    continue;
                }
                for (index, &number) in numbers.iter().enumerate() {
                    visit(&format!("{attribute}-{index}"), arguments, number);
                }
            }
        }
        for (term, &(number, _)) in &self.numbers {
            visit(&term.predicate, &term.arguments, number);
        }
    }

    /// Whether it has numbers that are no object's attribute.
    pub fn has_own_numbers(&self) -> bool {
        !self.numbers.is_empty()
    }

    /// The same scene, with these numbers set and the others as they were.
    pub fn with_numbers(mut self, numbers: impl IntoIterator<Item = (Fact, f64)>) -> Self {
        self.set_numbers_at(numbers.into_iter().map(|(term, number)| (term.folded(), number, 0)).collect());
        self
    }

    /// Sets each number, which comes with its line.
    pub(crate) fn set_numbers_at(&mut self, numbers: Vec<(Fact, f64, u32)>) {
        if numbers.is_empty() {
            return;
        }
        let places: FxHashMap<String, usize> =
            self.objects.iter().enumerate().map(|(place, object)| (object.name.clone(), place)).collect();
        for (term, number, line) in numbers {
            if let [name] = &term.arguments[..]
                && let Some(&place) = places.get(name)
            {
                self.objects[place].set_number(&term.predicate, number);
                self.numbers.remove(&term);
            } else {
                self.numbers.insert(term, (number, line));
            }
        }
    }
}
