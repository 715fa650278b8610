//! Object permanence: a thing that a detector misses is still there.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Fact, Scene, Skills};

/// Keeps an object that has gone unseen as it was last seen, with its attributes and its facts.
#[derive(Clone, Debug)]
pub struct ObjectMemory {
    skills: Skills,
    patience: usize,
    last: Option<Scene>,
    expected: Option<Scene>,
    /// Each object that is kept, and when it was first missed.
    missing_since: BTreeMap<String, usize>,
}

impl ObjectMemory {
    /// A memory that keeps an object for `patience` units of time, from when it is first missed.
    pub fn new(skills: Skills, patience: usize) -> Self {
        Self { skills, patience, last: None, expected: None, missing_since: BTreeMap::new() }
    }

    /// Tells it what the subgoal under way should bring about. If all that is in sight comes to be as in `scene`,
    /// then so are the facts of what is not, such as a thing that the hand hides.
    pub fn expect(&mut self, scene: Option<Scene>) {
        self.expected = scene;
    }

    /// Whether the last scene had all the objects in sight.
    pub fn sees_all(&self) -> bool {
        self.missing_since.is_empty()
    }

    /// The scene that was `seen` at the time `now`, with the objects that it lacks.
    pub fn complete(&mut self, mut seen: Scene, now: usize) -> Scene {
        if let Some(last) = self.last.take() {
            let in_sight: BTreeSet<_> = seen.objects.iter().map(|object| &object.name).collect();
            let (mut kept, mut forgotten) = (BTreeMap::new(), BTreeSet::new());
            for object in last.objects.iter().filter(|object| !in_sight.contains(&object.name)) {
                let since = self.missing_since.get(&object.name).copied().unwrap_or(now);
                if now.saturating_sub(since) < self.patience {
                    kept.insert(object.name.clone(), since);
                } else {
                    forgotten.insert(&object.name);
                }
            }
            self.missing_since = kept;
            if !self.sees_all() {
                self.restore(&mut seen, &last, &forgotten);
            }
        }
        self.last = Some(seen.clone());
        seen
    }

    fn is_hidden(&self, fact: &Fact) -> bool {
        fact.arguments.iter().any(|name| self.missing_since.contains_key(name))
    }

    /// The changeable facts that can be seen.
    fn in_sight<'a>(&self, scene: &'a Scene) -> BTreeSet<&'a Fact> {
        scene.facts().filter(|fact| self.skills.changes(&fact.predicate) && !self.is_hidden(fact)).collect()
    }

    fn restore(&self, seen: &mut Scene, last: &Scene, forgotten: &BTreeSet<&String>) {
        let in_sight = self.in_sight(seen);
        let source = match &self.expected {
            Some(expected) if in_sight != self.in_sight(last) && in_sight == self.in_sight(expected) => {
                expected
            }
            _ => last,
        };
        let reported: BTreeSet<_> = seen.facts().collect();
        let is_wanted = |fact: &&Fact| {
            self.is_hidden(fact)
                && !reported.contains(fact)
                && !fact.arguments.iter().any(|it| forgotten.contains(it))
        };
        let facts: Vec<_> = source.facts().filter(is_wanted).cloned().collect();
        facts.into_iter().for_each(|fact| seen.add_fact(fact));
        for doubt in last.doubts.iter().filter(|doubt| doubt.facts.iter().any(|fact| self.is_hidden(fact))) {
            let is_kept = |fact: &Fact| {
                !seen.is_hidden(fact)
                    && seen.facts().all(|it| it != fact)
                    && !fact.arguments.iter().any(|it| forgotten.contains(it))
            };
            let kept = doubt.renamed(|fact| is_kept(fact).then(|| fact.clone()));
            seen.doubts.extend(kept);
        }
        for (term, number) in last.numbers.iter().filter(|(term, _)| self.is_hidden(term)) {
            if !term.arguments.iter().any(|it| forgotten.contains(it)) {
                seen.numbers.entry(term.clone()).or_insert(*number);
            }
        }
        // What the hand hides has moved as it was meant to, if all else has.
        let missing = source.objects.iter().filter(|object| self.missing_since.contains_key(&object.name));
        missing.for_each(|object| seen.add_object(object.clone()));
    }
}
