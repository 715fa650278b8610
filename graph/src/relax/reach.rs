//! Relaxed reachability: dead ends, and facts that can no longer matter.

use std::cell::RefCell;

use super::Relaxation;
use crate::condition::Literal;
use crate::state::Bits;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unreached,
    /// Unreached, and true in the parent.
    Wanted,
    Reached,
}

#[derive(Default)]
struct Exploration {
    /// For each operator, how many of its needs are still unmet.
    unmet: Vec<u32>,
    marks: Vec<Mark>,
    queue: Vec<u32>,
    next: usize,
    wanted: usize,
}

thread_local! {
    static EXPLORATION: RefCell<Exploration> = RefCell::default();
}

impl Exploration {
    fn reach(&mut self, proposition: u32) {
        let mark = &mut self.marks[proposition as usize];
        if *mark != Mark::Reached {
            self.wanted -= usize::from(*mark == Mark::Wanted);
            *mark = Mark::Reached;
            self.queue.push(proposition);
        }
    }

    /// Follows one proposition to the operators that it completes. Returns false once none is left.
    fn advance(&mut self, relaxation: &Relaxation) -> bool {
        let Some(&proposition) = self.queue.get(self.next) else { return false };
        self.next += 1;
        for &operator in &relaxation.readers[proposition as usize] {
            let unmet = &mut self.unmet[operator as usize];
            *unmet -= 1;
            if *unmet == 0 {
                relaxation.gives[operator as usize].iter().for_each(|&given| self.reach(given));
            }
        }
        true
    }

    fn is_read(&self, relaxation: &Relaxation, fact: u32) -> bool {
        relaxation.readers[Literal::new(fact, true).0 as usize]
            .iter()
            .any(|&operator| self.unmet[operator as usize] == 0)
    }
}

impl Relaxation {
    /// Returns whether the goal may still be reachable, and if so drops the facts that nothing can read.
    ///
    /// `parent` is a state that passed this test and leads to `bits` in one step. Once all that held there
    /// is reached again, the two reach the same, so a step that can be undone costs little.
    pub fn reduce(&self, bits: &mut Bits, parent: Option<&Bits>) -> bool {
        self.explore(bits, parent, &self.droppable)
    }

    /// Drops the facts that nothing can read, even in a task that keeps all facts.
    pub fn strip(&self, bits: &mut Bits) {
        self.explore(bits, None, &self.expendable);
    }

    fn explore(&self, bits: &mut Bits, parent: Option<&Bits>, droppable: &Bits) -> bool {
        EXPLORATION.with_borrow_mut(|exploration| {
            exploration.unmet.clone_from(&self.counts);
            exploration.marks.clear();
            exploration.marks.resize(self.readers.len(), Mark::Unreached);
            exploration.queue.clear();
            (exploration.next, exploration.wanted) = (0, 0);
            self.holding(bits).for_each(|proposition| exploration.reach(proposition));
            let given = self.free.iter().flat_map(|&operator| &self.gives[operator as usize]);
            given.for_each(|&proposition| exploration.reach(proposition));

            if let Some(parent) = parent {
                let changed = || bits.ones_where(parent, |now, before| now ^ before);
                for lost in changed().map(|fact| Literal::new(fact, parent.get(fact)).0 as usize) {
                    if !self.readers[lost].is_empty() && exploration.marks[lost] == Mark::Unreached {
                        exploration.marks[lost] = Mark::Wanted;
                        exploration.wanted += 1;
                    }
                }
                while exploration.wanted > 0 && exploration.advance(self) {}
                if exploration.wanted == 0 {
                    let mut unread = Vec::new();
                    for fact in changed().filter(|&fact| bits.get(fact) && droppable.get(fact)) {
                        let has_readers = !self.readers[Literal::new(fact, true).0 as usize].is_empty();
                        // Looking again only as the exploration doubles keeps the looking cheap.
                        while has_readers && !exploration.is_read(self, fact) && exploration.advance(self) {
                            for _ in 0..exploration.next {
                                exploration.advance(self);
                            }
                        }
                        unread.extend((!exploration.is_read(self, fact)).then_some(fact));
                    }
                    unread.into_iter().for_each(|fact| bits.set(fact, false));
                    return true;
                }
            }
            while exploration.advance(self) {}
            let alive = exploration.marks[self.goal as usize] == Mark::Reached;
            if alive {
                let candidates = bits.ones_where(droppable, |present, droppable| present & droppable);
                let unread: Vec<u32> = candidates.filter(|&fact| !exploration.is_read(self, fact)).collect();
                unread.into_iter().for_each(|fact| bits.set(fact, false));
            }
            alive
        })
    }
}
