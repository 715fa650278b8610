//! The hash tree in treant: PUCT, one thread, and no transposition table.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use subgoal::BoxError;
use treant::tree_policy::AlphaGoPolicy;
use treant::{Evaluator, GameState, MCTS, MCTSManager, SearchHandle};

use crate::hash_tree::{ACTIONS, child, value};

/// treant's rewards are whole numbers, so values are counted in thousandths.
const SCALE: f32 = 1000.0;

#[derive(Clone)]
struct State {
    bits: u32,
    depth: usize,
}

impl GameState for State {
    type Move = u32;
    type Player = ();
    type MoveList = std::ops::Range<u32>;

    fn current_player(&self) {}

    fn available_moves(&self) -> Self::MoveList {
        0..ACTIONS
    }

    fn make_move(&mut self, action: &u32) {
        *self = Self { bits: child(self.bits, *action), depth: self.depth + 1 };
    }
}

struct Hashed {
    deepest: Arc<AtomicUsize>,
}

impl Evaluator<Spec> for Hashed {
    type StateEvaluation = i64;

    fn evaluate_new_state(
        &self,
        state: &State,
        _: &std::ops::Range<u32>,
        _: Option<SearchHandle<Spec>>,
    ) -> (Vec<f64>, i64) {
        if state.depth > self.deepest.load(Ordering::Relaxed) {
            self.deepest.store(state.depth, Ordering::Relaxed);
        }
        (vec![1.0 / f64::from(ACTIONS); ACTIONS as usize], (SCALE * value(state.bits)) as i64)
    }

    fn evaluate_existing_state(&self, _: &State, value: &i64, _: SearchHandle<Spec>) -> i64 {
        *value
    }

    fn interpret_evaluation_for_player(&self, value: &i64, (): &()) -> i64 {
        *value
    }
}

struct Spec;

impl MCTS for Spec {
    type State = State;
    type Eval = Hashed;
    type TreePolicy = AlphaGoPolicy;
    type NodeData = ();
    type TranspositionTable = ();
    type ExtraThreadData = ();
}

/// A search from each of the roots in turn, which gives its depth.
pub fn searches(simulations: u64) -> impl FnMut() -> Result<usize, BoxError> {
    let mut root = 0;
    move || {
        root += 1;
        let deepest = Arc::new(AtomicUsize::new(0));
        let (evaluator, policy) =
            (Hashed { deepest: Arc::clone(&deepest) }, AlphaGoPolicy::new(1.25 * f64::from(SCALE)));
        let mut manager = MCTSManager::new(State { bits: root, depth: 0 }, Spec, evaluator, policy, ());
        // Making the manager has evaluated the root.
        manager.playout_n(simulations - 1);
        assert_eq!(manager.tree().num_nodes() as u64, simulations);
        Ok(deepest.load(Ordering::Relaxed))
    }
}
