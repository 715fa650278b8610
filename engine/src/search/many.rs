//! Many searches that share each call of one evaluator.

use std::sync::mpsc::channel;

use super::Search;
use crate::error::require_length;
use crate::expand::LeafOf;
use crate::{Answer, Domain, Error, Evaluation, Evaluator, Limits, Suggestion};

/// The searches that fill one call, each with its place and the count of its leaves in it.
struct Crew<'a, D: Domain> {
    members: Vec<(usize, &'a mut Search<D>, usize)>,
    leaves: Vec<LeafOf<D>>,
    evaluations: Vec<Evaluation>,
    answers: Vec<(usize, Answer<D::Subgoal>)>,
}

impl<D: Domain + Send> Search<D> {
    /// Runs each of `searches` from its state, with the leaves of several in each call of `evaluator`. A call has up to
    /// `batch` leaves, or one search's round if that is larger. The evaluator is asked for no suggestions.
    ///
    /// Each search gets the answer that it would get alone, if the evaluator's guess about a leaf does not depend on its
    /// batch. The `limits` hold for each, with the time counted from its own start. The evaluator runs on the calling
    /// thread. If the current rayon pool has another, some searches take their rounds there while others are evaluated.
    pub fn run_many<'a, E>(
        searches: impl IntoIterator<Item = (&'a mut Self, &'a D::State)>,
        evaluator: &mut E,
        batch: usize,
        limits: &Limits,
    ) -> Result<Vec<Answer<D::Subgoal>>, Error>
    where
        E: Evaluator<D::State, D::Subgoal> + ?Sized,
        D: 'a,
    {
        let searches = Vec::from_iter(searches);
        let overlaps = rayon::current_num_threads() > 1 && searches.iter().all(|it| !it.0.options.serial);
        let mut waiting = searches.into_iter().enumerate().peekable();
        let mut enlist = |crew: &mut Crew<'a, D>| {
            let mut room = batch.saturating_sub(crew.members.iter().map(|it| it.1.options.batch).sum());
            while let Some((place, (search, state))) =
                waiting.next_if(|it| crew.members.is_empty() || it.1.0.options.batch <= room)
            {
                room = room.saturating_sub(search.options.batch);
                search.begin(state, limits);
                crew.members.push((place, search, 0));
            }
        };
        let [mut ready, mut other] = [(); 2].map(|()| Crew::new());
        loop {
            enlist(&mut other);
            if overlaps {
                let (sender, receiver) = channel();
                rayon::in_place_scope(|scope| {
                    scope.spawn(|_| drop(sender.send(other.advance())));
                    ready.evaluate(evaluator)
                })?;
                receiver.try_iter().collect::<Result<(), _>>()?;
                std::mem::swap(&mut ready, &mut other);
            } else {
                other.advance()?;
                other.evaluate(evaluator)?;
            }
            enlist(&mut other);
            if ready.members.is_empty() && other.members.is_empty() {
                let mut answers = Vec::from_iter(ready.answers.into_iter().chain(other.answers));
                answers.sort_by_key(|it| it.0);
                return Ok(answers.into_iter().map(|it| it.1).collect());
            }
        }
    }
}

impl<D: Domain> Crew<'_, D> {
    fn new() -> Self {
        Self { members: Vec::new(), leaves: Vec::new(), evaluations: Vec::new(), answers: Vec::new() }
    }

    fn evaluate(
        &mut self,
        evaluator: &mut (impl Evaluator<D::State, D::Subgoal> + ?Sized),
    ) -> Result<(), Error> {
        if !self.leaves.is_empty() {
            self.evaluations = evaluator.evaluate(&self.leaves).map_err(Error::Evaluator)?;
        }
        require_length("evaluations", self.leaves.len(), self.evaluations.len())
    }

    /// Hands each search its evaluations, and takes its next leaves or its answer.
    fn advance(&mut self) -> Result<(), Error> {
        let (evaluations, mut start) = (std::mem::take(&mut self.evaluations), 0);
        let mut lent = std::mem::take(&mut self.leaves).into_iter();
        for (place, search, count) in std::mem::take(&mut self.members) {
            if count > 0 {
                search.round.misses.extend(lent.by_ref().take(count));
                search.take_in(&evaluations[start..][..count])?;
                start += count;
            }
            if search.step(&mut |_| Ok(Some(Suggestion::nothing())))? {
                let count = search.round.misses.len();
                self.leaves.append(&mut search.round.misses);
                self.members.push((place, search, count));
            } else {
                self.answers.push((place, search.finish()?));
            }
        }
        Ok(())
    }
}
