//! The commonest region, a box less some other boxes, for which all that a sampler asks has a quick and exact answer.

use smallvec::SmallVec;

use super::Region;
use super::sampler::Point;
use super::spans::{HalfSpace, Spans};
use crate::expression::Real;
use crate::interval::{Bounds, Interval};

/// The search for a free point takes time in the number of obstacles to the power of the controls, up to this.
const MOST_WORK: usize = 100_000;

/// A gap that falls short by less than this share of the bounds may be open after all, as rounding goes.
const ROUNDING: f64 = 1e-9;

pub(super) struct Obstacles {
    bounds: Bounds,
    /// `[obstacles, controls]`. A point is ruled out if it is strictly inside one along every control.
    sides: Vec<Interval>,
}

impl Obstacles {
    /// The intersection of `parts` within `bounds`, if each part keeps a control on one side of a value, or is a choice
    /// among such.
    pub fn of(parts: &[Region], bounds: &Bounds, numbers: &[Real]) -> Option<Self> {
        let mut sides = Vec::with_capacity(parts.len() * bounds.len());
        for part in parts {
            let choices =
                if let Region::Any(choices) = part { &choices[..] } else { std::slice::from_ref(part) };
            let mut obstacle = Bounds::from_elem(Interval::ALL, bounds.len());
            for choice in choices {
                let Region::Where(comparison) = choice else { return None };
                let HalfSpace { control, edge, is_below } = HalfSpace::of(comparison, numbers)?;
                let side = &mut obstacle[control];
                if is_below { side.low = side.low.max(edge) } else { side.high = side.high.min(edge) }
            }
            if obstacle.iter().zip(bounds).all(|(side, bound)| side.low < bound.high && bound.low < side.high)
            {
                sides.extend(obstacle);
            }
        }
        let work = (2 * sides.len() / bounds.len().max(1) + 1).checked_pow(bounds.len() as u32)?;
        let is_bounded = !bounds.is_empty() && bounds.iter().all(|bound| bound.width().is_finite());
        (is_bounded && work <= MOST_WORK).then(|| Self { bounds: bounds.clone(), sides })
    }

    /// The free values of `control`, with the others as in `point`.
    pub fn spans(&self, point: &[f64], control: usize) -> Spans {
        self.spans_within(point, control, 0.0)
    }

    /// The same where each obstacle is smaller by the share `slack` of the bounds.
    fn spans_within(&self, point: &[f64], control: usize, slack: f64) -> Spans {
        let shrunk = |side: Interval, control: usize| {
            let slack = slack * self.bounds[control].width().max(1.0);
            Interval::new(side.low + slack, side.high - slack)
        };
        let mut blocked: SmallVec<[Interval; 16]> = SmallVec::new();
        for obstacle in self.sides.chunks_exact(self.bounds.len()) {
            let covers = |other: usize| {
                let side = shrunk(obstacle[other], other);
                side.low < point[other] && point[other] < side.high
            };
            if (0..point.len()).all(|other| other == control || covers(other)) {
                blocked.push(shrunk(obstacle[control], control));
            }
        }
        blocked.sort_unstable_by(|a, b| a.low.total_cmp(&b.low));
        let (mut spans, Interval { mut low, high }) = (Spans::default(), self.bounds[control]);
        for side in blocked.into_iter().filter(|side| side.low < side.high && side.low < high) {
            if low <= side.low {
                spans.0.push(Interval::new(low, side.low));
            }
            low = low.max(side.high);
        }
        spans.0.extend((low <= high).then_some(Interval::new(low, high)));
        spans
    }

    /// Whether no point is free, even allowing for rounding.
    pub fn leave_nothing(&self) -> bool {
        let mut point: Point = self.bounds.iter().map(|bound| bound.low).collect();
        !self.any_line(&mut point, 1, &mut |point| !self.spans_within(point, 0, ROUNDING).is_empty())
    }

    /// The free point that is nearest to `wanted`, which is within the bounds.
    pub fn nearest(&self, wanted: &[f64]) -> Option<Point> {
        let mut best: Option<(f64, Point)> = None;
        self.any_line(&mut Point::from_slice(wanted), 1, &mut |point| {
            let aside: f64 = point.iter().zip(wanted).skip(1).map(|(a, b)| (a - b).powi(2)).sum();
            if best.as_ref().is_none_or(|best| aside < best.0)
                && let Some(span) = self.spans(point, 0).nearest(wanted[0])
            {
                let distance = aside + (span.nearest(wanted[0]) - wanted[0]).powi(2);
                if best.as_ref().is_none_or(|best| distance < best.0) {
                    let mut point = Point::from_slice(point);
                    point[0] = span.nearest(wanted[0]);
                    best = Some((distance, point));
                }
            }
            best.as_ref().is_some_and(|best| best.0 == 0.0)
        });
        best.map(|best| best.1)
    }

    /// Whether `test` holds of a line along the first control. Each control from `control` on is tried as it is in
    /// `point`, and at every side of an obstacle. A free point can always be moved onto such a line.
    fn any_line(&self, point: &mut Point, control: usize, test: &mut impl FnMut(&[f64]) -> bool) -> bool {
        let Some(&bound) = self.bounds.get(control) else { return test(point) };
        let own = point[control];
        let sides =
            self.sides.iter().skip(control).step_by(self.bounds.len()).flat_map(|side| [side.low, side.high]);
        let holds = [own].into_iter().chain(sides).filter(|&value| bound.contains(value)).any(|value| {
            point[control] = value;
            self.any_line(point, control + 1, test)
        });
        point[control] = own;
        holds
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64Mcg;

    use super::*;

    #[test]
    fn the_nearest_free_point_is_that_of_a_grid_that_holds_every_side() {
        let (rng, mut empty) = (&mut Pcg64Mcg::seed_from_u64(0), 0);
        for _ in 0..500 {
            let side = |rng: &mut Pcg64Mcg| {
                let low = f64::from(rng.random_range(-3..6));
                Interval::new(low, low + f64::from(rng.random_range(2..8)))
            };
            let sides: Vec<Interval> = (0..2 * rng.random_range(0..14)).map(|_| side(rng)).collect();
            let is_free = |point: &[f64; 2]| {
                !sides.chunks(2).any(|it| (0..2).all(|at| it[at].low < point[at] && point[at] < it[at].high))
            };
            let wanted = [0, 1].map(|_| f64::from(rng.random_range(0..=5)));
            let distance = |point: &[f64]| (point[0] - wanted[0]).powi(2) + (point[1] - wanted[1]).powi(2);
            let grid = (0..36).map(|at| [f64::from(at / 6), f64::from(at % 6)]);
            let truth = grid.filter(is_free).map(|it| distance(&it)).min_by(f64::total_cmp);

            let obstacles =
                Obstacles { bounds: Bounds::from_elem(Interval::new(0.0, 5.0), 2), sides: sides.clone() };
            assert_eq!(obstacles.nearest(&wanted).map(|it| distance(&it)), truth);
            assert_eq!(obstacles.leave_nothing(), truth.is_none());
            empty += usize::from(truth.is_none());
        }
        assert!((5..400).contains(&empty), "{empty}");
    }
}
