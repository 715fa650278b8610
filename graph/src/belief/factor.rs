//! A joint distribution of some facts, as a table of the worlds that are possible.

use std::hash::{Hash, Hasher};

use rand::SeedableRng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHasher;
use smallvec::SmallVec;

/// A product of factors with more rows than this is sampled, by this many draws.
const MOST_JOINED: usize = 4096;

/// Facts by number, in rising order.
pub(crate) type Facts = SmallVec<[u32; 4]>;

/// `weight` with twelve digits. Two orders of the same evidence then give the same belief.
pub(crate) fn rounded(weight: f64) -> f64 {
    f64::from_bits((weight.to_bits() + (1 << 11)) & !0xfff)
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// Those of the factor's facts that hold.
    pub holding: Facts,
    pub weight: f64,
    /// Whether the goal is known to be out of reach in it.
    pub is_dead_end: bool,
}

impl Row {
    pub fn new(holding: impl IntoIterator<Item = u32>, weight: f64) -> Self {
        let mut holding: Facts = holding.into_iter().collect();
        holding.sort_unstable();
        holding.dedup();
        Self { holding, weight, is_dead_end: false }
    }

    pub fn has(&self, fact: u32) -> bool {
        self.holding.contains(&fact)
    }

    fn and(&self, other: &Self) -> Self {
        let both = Self::new(self.holding.iter().chain(&other.holding).copied(), self.weight * other.weight);
        Self { is_dead_end: self.is_dead_end || other.is_dead_end, ..both }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Factor {
    pub facts: Facts,
    /// In order, and each with a weight above 0. They sum to 1.
    pub rows: Vec<Row>,
    digest: u64,
}

impl Factor {
    /// The distribution that `rows` are in proportion to. Some must have a weight above 0.
    pub fn new(facts: impl IntoIterator<Item = u32>, mut rows: Vec<Row>) -> Self {
        rows.retain(|row| row.weight > 0.0);
        if !rows.is_sorted_by(|a, b| a.holding < b.holding) {
            rows.sort_by(|a, b| a.holding.cmp(&b.holding));
            rows.dedup_by(|next, kept| {
                let is_same = next.holding == kept.holding;
                if is_same {
                    kept.weight += next.weight;
                    kept.is_dead_end &= next.is_dead_end;
                }
                is_same
            });
        }
        let (facts, mut hasher) = (Row::new(facts, 0.0).holding, FxHasher::default());
        let total: f64 = rows.iter().map(|row| row.weight).sum();
        facts.hash(&mut hasher);
        for row in &mut rows {
            row.weight /= total;
            (&row.holding, rounded(row.weight).to_bits() >> 12).hash(&mut hasher);
        }
        Self { facts, rows, digest: hasher.finish() }
    }

    /// The joint distribution of independent `factors`, and whether it had to be sampled.
    pub fn product<'a>(mut factors: impl Iterator<Item = &'a Self> + Clone) -> (Self, bool) {
        let sizes = factors.clone().map(|factor| factor.rows.len());
        if sizes.clone().fold(1, usize::saturating_mul) <= sizes.fold(MOST_JOINED, usize::max) {
            let first = factors.next().cloned().unwrap_or_else(Self::empty);
            return (factors.fold(first, |joint, factor| joint.times(factor)), false);
        }
        let mut rows = vec![Row::new([], 1.0); MOST_JOINED];
        for factor in factors.clone() {
            let Ok(weights) = WeightedIndex::new(factor.rows.iter().map(|row| row.weight)) else { continue };
            for (row, drawn) in
                rows.iter_mut().zip(weights.sample_iter(Pcg64Mcg::seed_from_u64(factor.digest)))
            {
                row.holding.extend_from_slice(&factor.rows[drawn].holding);
                row.is_dead_end |= factor.rows[drawn].is_dead_end;
            }
        }
        rows.iter_mut().for_each(|row| row.holding.sort_unstable());
        (Self::new(factors.flat_map(|factor| factor.facts.iter().copied()), rows), true)
    }

    /// The distribution of no facts.
    pub fn empty() -> Self {
        Self::new([], vec![Row::new([], 1.0)])
    }

    /// The exact product with one other, however large. A fact that both have holds if it does in either.
    pub fn times(&self, other: &Self) -> Self {
        let rows = self.rows.iter().flat_map(|row| other.rows.iter().map(|own| row.and(own)));
        Self::new(self.facts.iter().chain(&other.facts).copied(), rows.collect())
    }

    pub fn has(&self, fact: u32) -> bool {
        self.facts.binary_search(&fact).is_ok()
    }

    /// For each fact, its probability, and whether it is the same in all rows.
    pub fn marginals(&self) -> impl Iterator<Item = (f64, bool)> + use<> {
        let mut sums = SmallVec::<[(f64, usize); 4]>::from_elem((0.0, 0), self.facts.len());
        for row in &self.rows {
            let mut place = 0;
            for fact in &row.holding {
                place += self.facts[place..].partition_point(|own| own < fact);
                sums[place] = (sums[place].0 + row.weight, sums[place].1 + 1);
            }
        }
        let rows = self.rows.len();
        sums.into_iter()
            .map(move |(sum, count)| if count == rows { (1.0, true) } else { (sum.min(1.0), count == 0) })
    }

    /// The weight of the rows that pass `test`.
    pub fn chance(&self, test: impl Fn(&Row) -> bool) -> f64 {
        self.rows.iter().filter(|row| test(row)).fold(0.0, |sum, row| sum + row.weight)
    }

    /// Bayes' rule: the probability of some evidence with this `likelihood`, and the factor given that, if it is possible.
    pub fn given(&self, likelihood: impl Fn(&Row) -> f64) -> Option<(f64, Self)> {
        let weighed = self.rows.iter().map(|row| (row, row.weight * likelihood(row))).filter(|it| it.1 > 0.0);
        let rows: Vec<Row> = weighed.map(|(row, weight)| Row { weight, ..row.clone() }).collect();
        let chance: f64 = rows.iter().map(|row| row.weight).sum();
        (chance > 0.0).then(|| (chance.min(1.0), Self::new(self.facts.clone(), rows)))
    }

    /// The distribution of its other facts.
    pub fn without(&self, facts: &[u32]) -> Self {
        self.renumbered(|fact| Some(fact).filter(|fact| !facts.contains(fact)))
    }

    /// The distribution of the facts for which `number` has one, by those numbers.
    pub fn renumbered(&self, number: impl Fn(u32) -> Option<u32>) -> Self {
        let numbers: Vec<Option<u32>> = self.facts.iter().map(|&fact| number(fact)).collect();
        let own = |fact: &u32| numbers[self.facts.partition_point(|own| own < fact)];
        let row = |row: &Row| Row {
            is_dead_end: row.is_dead_end,
            ..Row::new(row.holding.iter().filter_map(own), row.weight)
        };
        Self::new(numbers.iter().flatten().copied(), self.rows.iter().map(row).collect())
    }

    pub fn bytes(&self) -> usize {
        let spilled =
            self.rows.iter().filter(|row| row.holding.spilled()).map(|row| 4 * row.holding.capacity());
        size_of::<Self>() + size_of_val(&*self.rows) + spilled.sum::<usize>()
    }
}

impl PartialEq for Factor {
    fn eq(&self, other: &Self) -> bool {
        let are_same =
            |(a, b): (&Row, &Row)| a.holding == b.holding && rounded(a.weight) == rounded(b.weight);
        (self.digest, &self.facts, self.rows.len()) == (other.digest, &other.facts, other.rows.len())
            && self.rows.iter().zip(&other.rows).all(are_same)
    }
}

impl Eq for Factor {}

impl Hash for Factor {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.digest);
    }
}
