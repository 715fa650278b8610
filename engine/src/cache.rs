use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;

use crate::Evaluation;

/// Evaluations shared by searches that run side by side, or one after another.
///
/// An entry is keyed by the model, the domain's fingerprint, the state and its subgoals. When the
/// entries outgrow the cache, it empties.
pub struct Cache<State> {
    entries: DashMap<u64, Entry<State>, FxBuildHasher>,
    bytes: AtomicUsize,
    capacity: usize,
}

/// The map's key is only a digest, so an entry holds what a hit must match.
struct Entry<State> {
    context: u64,
    state: State,
    evaluation: Arc<Evaluation>,
}

impl<State: Clone + Eq + Hash> Cache<State> {
    /// A cache that holds about `bytes` at most.
    pub fn new(bytes: usize) -> Self {
        Self { entries: DashMap::default(), bytes: AtomicUsize::new(0), capacity: bytes }
    }

    /// How many evaluations it holds.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn get(&self, context: u64, state: &State) -> Option<Arc<Evaluation>> {
        let entry = self.entries.get(&crate::graph::digest((context, state)))?;
        (entry.context == context && entry.state == *state).then(|| Arc::clone(&entry.evaluation))
    }

    pub(crate) fn insert(&self, context: u64, state: &State, heap_bytes: usize, evaluation: &Evaluation) {
        let bytes = size_of::<(u64, Entry<State>)>() + heap_bytes + evaluation.bytes();
        if self.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes > self.capacity {
            self.entries.clear();
            self.bytes.store(bytes, Ordering::Relaxed);
        }
        let entry = Entry { context, state: state.clone(), evaluation: Arc::new(evaluation.clone()) };
        self.entries.insert(crate::graph::digest((context, state)), entry);
    }
}
