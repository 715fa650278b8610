//! One call of a model for the searches of many threads.

use std::sync::mpsc::{Sender, TryRecvError, channel};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::BoxError;
use crate::error::require_length;

/// Joins what threads ask at the same time into one call, as an inference server does. Put one in an evaluator that several
/// searches share, if a call costs much the same for any batch.
///
/// Nobody waits for company. What comes in during one call makes the next, so a batch is large just where the model is what
/// holds the searches up. They select their next leaves while it runs for the others.
#[derive(Debug)]
pub struct Batcher<Query, Reply> {
    queue: Mutex<Queue<Query, Reply>>,
    has_answered: Condvar,
}

#[derive(Debug)]
struct Queue<Query, Reply> {
    waiting: Vec<(Query, Sender<Result<Reply, String>>)>,
    is_busy: bool,
}

impl<Query, Reply> Default for Batcher<Query, Reply> {
    fn default() -> Self {
        Self {
            queue: Mutex::new(Queue { waiting: Vec::new(), is_busy: false }),
            has_answered: Condvar::new(),
        }
    }
}

impl<Query, Reply> Batcher<Query, Reply> {
    /// The reply to `query`. The `answer` of one of the waiting threads gets all their queries, and gives a reply for each in
    /// order. If it fails, they all do. It must not wait for rayon's threads, which may be waiting for it.
    pub fn ask(
        &self,
        query: Query,
        answer: impl FnOnce(Vec<Query>) -> Result<Vec<Reply>, BoxError>,
    ) -> Result<Reply, BoxError> {
        let ((sender, receiver), mut queue) = (channel(), self.queue());
        queue.waiting.push((query, sender));
        loop {
            match receiver.try_recv() {
                Ok(reply) => return Ok(reply?),
                Err(TryRecvError::Disconnected) => return Err("the evaluator panicked".into()),
                Err(TryRecvError::Empty) if !queue.is_busy => break,
                Err(TryRecvError::Empty) => {
                    queue = self.has_answered.wait(queue).unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
        queue.is_busy = true;
        let _turn = Turn(self);
        let (queries, senders): (Vec<_>, Vec<_>) = std::mem::take(&mut queue.waiting).into_iter().unzip();
        drop(queue);
        let replies = answer(queries).and_then(|replies| {
            require_length("replies", senders.len(), replies.len())?;
            Ok(replies)
        });
        let replies = replies
            .inspect_err(|error| senders.iter().for_each(|it| drop(it.send(Err(error.to_string())))))?;
        senders.iter().zip(replies).for_each(|(sender, reply)| drop(sender.send(Ok(reply))));
        Ok(receiver.try_recv()??)
    }

    fn queue(&self) -> MutexGuard<'_, Queue<Query, Reply>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Wakes the others when a call ends, even by a panic.
struct Turn<'a, Query, Reply>(&'a Batcher<Query, Reply>);

impl<Query, Reply> Drop for Turn<'_, Query, Reply> {
    fn drop(&mut self) {
        self.0.queue().is_busy = false;
        self.0.has_answered.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `answer` makes of the numbers 1 to 8, which come in while the call for 0 is under way.
    fn crowd(answer: fn(Vec<usize>) -> Result<Vec<usize>, BoxError>) -> Vec<Result<usize, String>> {
        let batcher = &Batcher::default();
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            let first = batcher.ask(0, |alone| {
                threads.extend(
                    (1..=8)
                        .map(|it| scope.spawn(move || batcher.ask(it, answer).map_err(|it| it.to_string()))),
                );
                while batcher.queue().waiting.len() < 8 {
                    std::thread::yield_now();
                }
                Ok(alone)
            });
            assert_eq!(first.unwrap(), 0);
            threads.into_iter().map(|it| it.join().unwrap_or(Err("itself".into()))).collect()
        })
    }

    #[test]
    fn what_comes_in_during_one_call_makes_the_next() {
        let replies = crowd(|all| Ok(all.iter().map(|it| 100 * all.len() + it).collect()));
        assert_eq!(replies, Vec::from_iter((801..=808).map(Ok)));
    }

    #[test]
    fn a_failure_reaches_all_and_leaves_nobody_waiting() {
        assert_eq!(crowd(|_| Err("no memory".into())), vec![Err("no memory".into()); 8]);
        assert!(crowd(|_| Ok(vec![1])).iter().all(Result::is_err));
        assert!(crowd(|_| std::panic::resume_unwind(Box::new(()))).iter().all(Result::is_err));
    }
}
