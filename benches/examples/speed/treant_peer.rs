//! The hash tree in treant: PUCT on one thread, with its transposition table or without.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use subgoal::BoxError;
use treant::transposition_table::{ApproxTable, TranspositionHash};
use treant::tree_policy::AlphaGoPolicy;
use treant::{CycleBehaviour, Evaluator, GameState, MCTS, MCTSManager, SearchHandle};

use crate::hash_tree::{ACTIONS, child, value};

/// treant's rewards are whole numbers, so values are counted in thousandths.
const SCALE: f32 = 1000.0;

#[derive(Clone)]
pub struct State {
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

pub struct Hashed {
    deepest: Arc<AtomicUsize>,
}

impl<Spec: MCTS<State = State, Eval = Hashed, TreePolicy = AlphaGoPolicy>> Evaluator<Spec> for Hashed {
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

/// Ties a table, or the lack of one, to the other parts.
macro_rules! spec {
    ($name:ident, $table:ty, $cycles:ident) => {
        #[derive(Default)]
        pub struct $name;

        impl MCTS for $name {
            type State = State;
            type Eval = Hashed;
            type TreePolicy = AlphaGoPolicy;
            type NodeData = ();
            type TranspositionTable = $table;
            type ExtraThreadData = ();

            fn cycle_behaviour(&self) -> CycleBehaviour<Self> {
                CycleBehaviour::$cycles
            }
        }
    };
}

spec!(Bare, (), Ignore);
spec!(WithTable, ApproxTable<Self>, UseCurrentEvalWhenCycleDetected);

impl TranspositionHash for State {
    fn hash(&self) -> u64 {
        u64::from(self.bits).wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1
    }
}

/// A search from each of the roots in turn, which gives its depth.
pub fn searches<Spec>(
    simulations: u64,
    table: fn() -> Spec::TranspositionTable,
) -> impl FnMut() -> Result<usize, BoxError>
where
    Spec: MCTS<State = State, Eval = Hashed, TreePolicy = AlphaGoPolicy, ExtraThreadData = ()> + Default,
{
    let mut root = 0;
    move || {
        root += 1;
        let deepest = Arc::new(AtomicUsize::new(0));
        let (evaluator, policy) =
            (Hashed { deepest: Arc::clone(&deepest) }, AlphaGoPolicy::new(1.25 * f64::from(SCALE)));
        let mut manager =
            MCTSManager::new(State { bits: root, depth: 0 }, Spec::default(), evaluator, policy, table());
        // Making the manager has evaluated the root.
        manager.playout_n(simulations - 1);
        assert!(manager.tree().num_nodes() as u64 > simulations / 2);
        Ok(deepest.load(Ordering::Relaxed))
    }
}
