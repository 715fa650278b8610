//! The built-in sampler. It knows nothing of what the controls mean.
//!
//! It starts anywhere within the bounds, and moves one control at a time. Along that line it finds exactly where each
//! comparison holds, so it comes to the places that uniform draws never hit: a gap that just fits, or the corner in which
//! two comparisons are tight at once.

use std::cell::OnceCell;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg;
use smallvec::SmallVec;

use super::obstacles::Obstacles;
use super::spans::{Line, Spans};
use super::{Proposal, Region, Slack};
use crate::expression::Real;
use crate::interval::{Bounds, Interval};

/// A draw gives up after this many starts, of this many moves of each control.
const STARTS: usize = 6;
const SWEEPS: usize = 4;
const COMPROMISING_SWEEPS: usize = 8;

/// The share of draws that try to meet the aims, and of the aims that such a draw tries for.
const AIMED: f64 = 0.75;

pub(crate) type Point = SmallVec<[f64; 4]>;

/// Where a draw comes to rest, within all that it has met.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Each control is at the end of its span.
    Corner,
    /// One is, and the others are anywhere.
    Edge,
    /// Each is in the middle of its span, which leaves most room for error.
    Centre,
    Anywhere,
}

const STYLES: [Style; 8] = {
    use Style::*;
    [Corner, Corner, Corner, Corner, Edge, Centre, Anywhere, Anywhere]
};

pub(crate) struct BuiltInSampler<'a> {
    numbers: &'a [Real],
    /// A draw is in all of these.
    required: Vec<Region<'a>>,
    /// It may try to be in some of these.
    aims: Vec<Region<'a>>,
    bounds: Bounds,
    /// The same as `required`, where that has the form.
    obstacles: OnceCell<Option<Obstacles>>,
}

impl<'a> BuiltInSampler<'a> {
    /// A sampler for `region`. It is `None` if that is seen to be empty.
    pub fn new(region: Region<'a>, controls: usize, numbers: &'a [Real]) -> Option<Self> {
        let bounds = region.bounds(controls, numbers)?;
        Some(Self {
            numbers,
            required: region.into_parts(),
            aims: Vec::new(),
            bounds,
            obstacles: OnceCell::new(),
        })
    }

    pub fn set_aims(&mut self, aims: Vec<Region<'a>>) {
        self.aims = aims;
    }

    fn obstacles(&self) -> Option<&Obstacles> {
        self.obstacles.get_or_init(|| Obstacles::of(&self.required, &self.bounds, self.numbers)).as_ref()
    }

    /// Whether any point passes, where that is quick to tell.
    pub fn has_room(&self) -> Option<bool> {
        self.obstacles().map(|obstacles| !obstacles.leave_nothing())
    }

    /// The values of `control` that pass, with the others as in `point`.
    fn passing_spans(&self, point: &[f64], control: usize) -> Spans {
        match self.obstacles() {
            Some(obstacles) => obstacles.spans(point, control),
            None => free_spans(&self.line(point, control), &self.required.iter().collect::<Vec<_>>()),
        }
    }

    pub fn bounds(&self) -> &[Interval] {
        &self.bounds
    }

    /// A control that lacks a bound. With one, nothing can be drawn.
    pub fn unbounded(&self) -> Option<usize> {
        self.bounds.iter().position(|bound| !bound.width().is_finite())
    }

    /// The mean width of the bounds, on a logarithmic scale.
    pub fn room(&self) -> f64 {
        self.bounds.iter().map(|bound| bound.width().max(1e-9).ln()).sum::<f64>() / self.bounds.len() as f64
    }

    /// Control values that pass the precondition, if it finds some. The `first` draw for a subgoal is its best guess.
    pub fn draw(&self, first: bool, rng: &mut Pcg64Mcg) -> Option<Point> {
        let mut point = self.find(rng)?;
        let mut met: Vec<&Region> = self.required.iter().collect();
        if !self.aims.is_empty() && (first || rng.random_bool(AIMED)) {
            let mut aims: Vec<&Region> =
                self.aims.iter().filter(|_| first || rng.random_bool(AIMED)).collect();
            aims.shuffle(rng);
            let pulled = self.pursue(&mut point, &mut met, aims, rng);
            if pulled {
                return Some(point);
            }
        }
        let style = match first {
            true if met.len() > self.required.len() => Style::Centre,
            true => Style::Corner,
            false => *STYLES.choose(rng)?,
        };
        self.rest(&mut point, &met, style, rng);
        Some(point)
    }

    /// Control values that follow `proposal`, by its mode or else by a draw. They pass the precondition but for rounding.
    pub fn follow(&self, proposal: &Proposal, is_mode: bool, rng: &mut Pcg64Mcg) -> Option<Point> {
        let intent = proposal.intent(self.bounds.len(), is_mode, rng)?;
        let within = |(&bound, share): (&Interval, &f64)| tidy(bound.low + bound.width() * share, bound);
        let start: Point = self.bounds.iter().zip(&intent.shares).map(within).collect();
        let nearest = self.obstacles().and_then(|obstacles| obstacles.nearest(&start));
        let mut point = nearest.or_else(|| self.walk_near(&start, rng)).or_else(|| self.find(rng))?;

        let controls = self.shuffled_controls(rng);
        let mut falls: SmallVec<[Option<bool>; 4]> = controls.iter().map(|_| None).collect();
        // A slide along one control can make room along another, so each has a second turn.
        for &control in controls.iter().cycle().take(2 * controls.len()) {
            let (Some(gap), value) = (intent.gaps[control], point[control]) else { continue };
            let Some(span) = self.passing_spans(&point, control).nearest(value) else { continue };
            let falls = *falls[control].get_or_insert(value - span.low <= span.high - value);
            let gap = gap.min(span.width() / 2.0);
            point[control] = tidy(if falls { span.low + gap } else { span.high - gap }, span);
        }
        Some(point)
    }

    /// Moves each control to where it has `room` on both sides, or as much as there is.
    pub fn keep_clear(&self, point: &mut [f64], room: f64) {
        for control in 0..point.len() {
            if let Some(span) = self.passing_spans(point, control).nearest(point[control]) {
                let room = room.min(span.width() / 2.0);
                point[control] = tidy(point[control].max(span.low + room).min(span.high - room), span);
            }
        }
    }

    pub fn slack(&self, point: &[f64]) -> Vec<Slack> {
        let slack = |(control, (&value, bound)): (usize, (&f64, &Interval))| {
            let span = self.passing_spans(point, control).nearest(value);
            let span = span.unwrap_or(Interval::point(value));
            Slack {
                range: bound.width(),
                share: if bound.width() > 0.0 { (value - bound.low) / bound.width() } else { 0.5 },
                room: [value - span.low, span.high - value].map(|room| room.max(0.0)),
            }
        };
        point.iter().zip(&self.bounds).enumerate().map(slack).collect()
    }

    /// Any point that passes.
    pub fn find(&self, rng: &mut Pcg64Mcg) -> Option<Point> {
        if self.has_room() == Some(false) {
            return None;
        }
        (0..STARTS).find_map(|attempt| {
            let start = self.bounds.iter().map(|&bound| anywhere(bound, rng)).collect();
            self.walk(start, attempt % 3 == 2, rng, |spans, _, rng| {
                let span = spans.0.choose(rng)?;
                Some(if rng.random() { span.low } else { span.high })
            })
        })
    }

    /// A point that passes and is near `wanted`.
    pub fn near(&self, wanted: &[f64], rng: &mut Pcg64Mcg) -> Option<Point> {
        let distance = |point: &Point| point.iter().zip(wanted).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        let found = (0..2 * STARTS).filter_map(|_| self.walk_near(wanted, rng));
        found.min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    /// One walk that moves each control as little as it can from `wanted`.
    fn walk_near(&self, wanted: &[f64], rng: &mut Pcg64Mcg) -> Option<Point> {
        let start = self.bounds.iter().zip(wanted).map(|(bound, &value)| bound.nearest(value)).collect();
        self.walk(start, false, rng, |spans, control, _| {
            Some(spans.nearest(wanted[control])?.nearest(wanted[control]))
        })
    }

    fn line<'b>(&'b self, point: &'b [f64], control: usize) -> Line<'b> {
        Line { numbers: self.numbers, point, control, extent: self.bounds[control] }
    }

    fn shuffled_controls(&self, rng: &mut Pcg64Mcg) -> SmallVec<[usize; 4]> {
        let mut controls: SmallVec<[usize; 4]> = (0..self.bounds.len()).collect();
        controls.shuffle(rng);
        controls
    }

    fn passes(&self, point: &[f64]) -> bool {
        self.required.iter().all(|part| part.contains(self.numbers, point))
    }

    /// Moves each control in turn to where it meets as many parts as it can, until all are met. `choose` picks the value.
    ///
    /// Between slanted parts such moves can go round in circles. One that `compromises` stops halfway to a part that it
    /// must give up, and so closes in on where they cross.
    fn walk(
        &self,
        mut point: Point,
        compromises: bool,
        rng: &mut Pcg64Mcg,
        choose: impl Fn(&Spans, usize, &mut Pcg64Mcg) -> Option<f64>,
    ) -> Option<Point> {
        let mut order: Vec<&Region> = self.required.iter().collect();
        let sweeps = if compromises { COMPROMISING_SWEEPS } else { SWEEPS };
        for &control in self.shuffled_controls(rng).iter().cycle().take(sweeps * self.bounds.len()) {
            if self.passes(&point) {
                return Some(point);
            }
            order.shuffle(rng);
            let line = self.line(&point, control);
            let (mut spans, mut met) = (line.whole(), Vec::with_capacity(order.len()));
            let (mut missed, mut given_up) = (None, None);
            for &part in &order {
                let own = part.spans(&line);
                let both = spans.intersection(&own);
                if !both.is_empty() {
                    spans = both;
                    met.push(part);
                } else if own.is_empty() {
                    missed = Some(part);
                } else {
                    given_up = Some(own);
                }
            }
            if let Some(other) = given_up.filter(|_| compromises) {
                let own = spans.nearest(point[control])?;
                let theirs = other.nearest(own.nearest(point[control]))?.nearest(point[control]);
                point[control] = own.nearest(theirs).midpoint(theirs);
                continue;
            }
            // A part that this line misses altogether may be met by the next, once this one has come nearest to it.
            let toward = missed.and_then(|part| self.nearest_to(part, &line, &spans));
            let value = toward.or_else(|| choose(&spans, control, rng))?;
            if !self.place(&mut point, control, value, &met) {
                point[control] = value;
            }
        }
        self.passes(&point).then_some(point)
    }

    /// The value in `spans` that is nearest to `region`, unless all are as near.
    fn nearest_to(&self, region: &Region, line: &Line, spans: &Spans) -> Option<f64> {
        let mut values: Vec<f64> = spans.0.iter().flat_map(|span| [span.low, span.high]).collect();
        region.visit(&mut |comparison| {
            let inner = line.spans(comparison).0.into_iter().flat_map(|span| [span.low, span.high]);
            for value in inner.chain(line.vertex(comparison)) {
                values.extend(spans.nearest(value).map(|span| span.nearest(value)));
            }
        });
        let mut point = Point::from_slice(line.point);
        let mut gap_at = |value: f64| {
            point[line.control] = value;
            (region.gap(self.numbers, &point), value)
        };
        let gaps: Vec<(f64, f64)> = values.into_iter().map(&mut gap_at).collect();
        let best = gaps.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        gaps.iter().any(|other| other.0 > best.0).then_some(best.1)
    }

    /// Adds to `met` the aims that `point` can be moved into. Returns whether it has moved toward one that is out of reach.
    fn pursue<'b>(
        &self,
        point: &mut Point,
        met: &mut Vec<&'b Region<'a>>,
        aims: Vec<&'b Region<'a>>,
        rng: &mut Pcg64Mcg,
    ) -> bool {
        let mut pulled = false;
        for aim in aims {
            let mut moved = point.clone();
            for &control in self.shuffled_controls(rng).iter().cycle().take(2 * self.bounds.len()) {
                if aim.contains(self.numbers, &moved) {
                    break;
                }
                let line = self.line(&moved, control);
                let spans = free_spans(&line, met);
                if let Some(&span) = spans.intersection(&aim.spans(&line)).0.choose(rng) {
                    met.push(aim);
                    self.place(&mut moved, control, anywhere(span, rng), met);
                    met.pop();
                } else if let Some(value) = self.nearest_to(aim, &line, &spans) {
                    self.place(&mut moved, control, value, met);
                }
            }
            if aim.contains(self.numbers, &moved) {
                met.push(aim);
            } else {
                pulled |= moved != *point;
            }
            *point = moved;
        }
        pulled
    }

    fn rest(&self, point: &mut Point, met: &[&Region], style: Style, rng: &mut Pcg64Mcg) {
        let controls = self.shuffled_controls(rng);
        let is_low: SmallVec<[bool; 4]> = controls.iter().map(|_| rng.random()).collect();
        let sweeps = if matches!(style, Style::Corner | Style::Centre) { SWEEPS } else { 1 };
        let mut unmoved = 0;
        for &control in controls.iter().cycle().take(sweeps * controls.len()) {
            let before = point[control];
            let Some(span) = free_spans(&self.line(point, control), met).nearest(before) else { continue };
            let end = if is_low[control] { span.low } else { span.high };
            let value = match style {
                Style::Corner => end,
                Style::Edge if controls.last() == Some(&control) => end,
                Style::Centre => span.low.midpoint(span.high),
                Style::Edge | Style::Anywhere => anywhere(span, rng),
            };
            self.place(point, control, value, met);
            unmoved = if point[control] == before { unmoved + 1 } else { 1 };
            if unmoved == controls.len() {
                return;
            }
        }
    }

    /// Sets a control to `value`, or to a value that differs by rounding, if that is in all of `met`. Returns whether it
    /// did.
    fn place(&self, point: &mut Point, control: usize, value: f64, met: &[&Region]) -> bool {
        let before = point[control];
        let short = (value * 1e12).round() / 1e12;
        let unit = f64::EPSILON * value.abs().max(self.bounds[control].width().min(1.0));
        let nudged =
            [0.25, 1.0, 4.0, 64.0].into_iter().flat_map(|units| [value + units * unit, value - units * unit]);
        for candidate in [short, value, value.next_up(), value.next_down()].into_iter().chain(nudged) {
            point[control] = candidate;
            if candidate.is_finite() && met.iter().all(|part| part.contains(self.numbers, point)) {
                return true;
            }
        }
        point[control] = before;
        false
    }
}

fn free_spans(line: &Line, met: &[&Region]) -> Spans {
    met.iter().fold(line.whole(), |spans, part| spans.intersection(&part.spans(line)))
}

fn anywhere(span: Interval, rng: &mut Pcg64Mcg) -> f64 {
    tidy(span.low + span.width() * rng.random::<f64>(), span)
}

/// The value in `span` that is nearest to `value`, with no more digits than tell a million such values apart.
fn tidy(value: f64, span: Interval) -> f64 {
    let scale = 10_f64.powi((6.0 - span.width().log10().floor()).clamp(0.0, 15.0) as i32);
    span.nearest((value * scale).round() / scale)
}
