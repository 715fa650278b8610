//! Reads the parts of `:init` that leave facts in doubt.
//!
//! The worlds that `oneof`, `unknown` and `or` allow are equally likely, and each `probabilistic` is drawn apart.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Expr;
use crate::belief::{Factor, Row};
use crate::limits::{DOUBTS, WORLD_STEPS, WORLDS};
use crate::scene::{Doubt, check_chances};
use crate::{Error, Fact, Place};

/// Whether `item` is such a part, and no fact of a predicate with the same name.
pub(super) fn is_doubt(item: &Expr) -> bool {
    match item.split() {
        Some(("probabilistic", [first, ..])) if first.number().is_some() => true,
        Some(("probabilistic" | "oneof" | "unknown" | "or", parts)) => {
            parts.iter().any(|it| it.word().is_none())
        }
        _ => false,
    }
}

/// A constraint on the start.
enum Rule {
    Fact(u32),
    /// The number of its parts that hold is within these bounds.
    Count([usize; 2], Vec<Rule>),
}

impl Rule {
    /// It is `None` while that hangs on facts with no value yet.
    fn truth(&self, values: &[Option<bool>], steps: &mut usize) -> Option<bool> {
        *steps += 1;
        let (least, most, parts) = match self {
            Self::Fact(fact) => return values[*fact as usize],
            Self::Count([least, most], parts) => (*least, *most, parts),
        };
        let (mut holding, mut possible) = (0, 0);
        for truth in parts.iter().map(|part| part.truth(values, steps)) {
            holding += usize::from(truth == Some(true));
            possible += usize::from(truth != Some(false));
        }
        if holding > most || possible < least {
            Some(false)
        } else {
            (holding >= least && possible <= most).then_some(true)
        }
    }
}

/// A part of `:init`, with the facts that it names.
struct Entry<T> {
    body: T,
    facts: Vec<u32>,
    line: u32,
}

#[derive(Default)]
struct Reader {
    facts: Vec<Fact>,
    numbers: FxHashMap<Fact, u32>,
    /// Those of the part that is being read.
    named: Vec<u32>,
}

impl Reader {
    fn fact(&mut self, expr: &Expr, file: &Place) -> Result<u32, Error> {
        let number = *self.numbers.entry(Fact::from_expr(expr, file)?).or_insert_with_key(|fact| {
            self.facts.push(fact.clone());
            self.facts.len() as u32 - 1
        });
        DOUBTS.check(self.facts.len(), &file.at(expr.line))?;
        self.named.push(number);
        Ok(number)
    }

    fn rule(&mut self, expr: &Expr, file: &Place) -> Result<Rule, Error> {
        let (bounds, parts) = match expr.split().filter(|_| expr.word().is_none()) {
            Some(("and", parts)) => ([parts.len(); 2], parts),
            Some(("or", parts)) => ([1, parts.len()], parts),
            Some(("oneof", parts)) => ([1, 1], parts),
            Some(("not", parts @ [_])) => ([0, 0], parts),
            Some(("unknown", parts)) if is_doubt(expr) => ([0, parts.len()], parts),
            _ => return self.fact(expr, file).map(Rule::Fact),
        };
        Ok(Rule::Count(bounds, parts.iter().map(|part| self.rule(part, file)).collect::<Result<_, _>>()?))
    }

    /// The distribution of the facts that `expr` makes true.
    fn draw(&mut self, expr: &Expr, file: &Place) -> Result<Factor, Error> {
        let place = file.at(expr.line);
        match expr.split().filter(|_| expr.word().is_none()) {
            Some(("and", parts)) => {
                let parts: Vec<_> = parts.iter().map(|it| self.draw(it, file)).collect::<Result<_, _>>()?;
                exact_product(&parts, &place)
            }
            Some(("not", [fact])) => Ok(Factor::new([self.fact(fact, file)?], vec![Row::new([], 1.0)])),
            Some(("probabilistic", items)) if is_doubt(expr) => {
                let (mut facts, mut rows, mut chances) = (Vec::new(), Vec::new(), Vec::new());
                for pair in items.chunks(2) {
                    let (Some(chance), Some(branch)) = (pair[0].number(), pair.get(1)) else {
                        let found = expr.brief();
                        return Err(
                            place.error(format!("expected `(probabilistic P FACT ...)`, found `{found}`"))
                        );
                    };
                    let own = self.draw(branch, file)?;
                    facts.extend(own.facts);
                    rows.extend(own.rows.into_iter().map(|row| Row { weight: chance * row.weight, ..row }));
                    chances.push(chance);
                    WORLDS.check(rows.len(), &place)?;
                }
                rows.push(Row::new([], check_chances(&chances, &place)?));
                Ok(Factor::new(facts, rows))
            }
            _ => self.fact(expr, file).map(|fact| Factor::new([fact], vec![Row::new([fact], 1.0)])),
        }
    }

    fn entry<T>(&mut self, body: T, line: u32) -> Entry<T> {
        Entry { body, facts: std::mem::take(&mut self.named), line }
    }
}

fn exact_product(factors: &[Factor], place: &Place) -> Result<Factor, Error> {
    factors.iter().try_fold(Factor::empty(), |joint, factor| {
        WORLDS.check(joint.rows.len() * factor.rows.len(), place)?;
        Ok(joint.times(factor))
    })
}

/// The worlds that `rules` allow, by backtracking. `values` has those of the facts that `:init` states outright.
fn allowed(
    rules: &[&Entry<Rule>],
    values: &mut [Option<bool>],
    steps: &mut usize,
    place: &Place,
) -> Result<Factor, Error> {
    let (mut facts, mut readers) = (Vec::new(), FxHashMap::<u32, Vec<&Rule>>::default());
    for rule in rules {
        for &fact in &rule.facts {
            facts.extend((!readers.contains_key(&fact)).then_some(fact));
            readers.entry(fact).or_default().push(&rule.body);
        }
    }
    let free: Vec<u32> = facts.iter().copied().filter(|&fact| values[fact as usize].is_none()).collect();
    let mut rows = Vec::new();
    let mut is_sound = rules.iter().all(|rule| rule.body.truth(values, steps) != Some(false));
    // A long `oneof` is common, and backtracking would take the cube of its length.
    if let [Entry { body: Rule::Count([1, 1], parts), .. }] = rules
        && parts.len() == free.len()
        && parts.iter().all(|part| matches!(part, Rule::Fact(_)))
        && free == rules[0].facts
    {
        rows.extend(free.iter().map(|&fact| Row::new([fact], 1.0)));
    } else {
        let mut depth = 0;
        loop {
            if is_sound && depth == free.len() {
                rows.push(Row::new(
                    facts.iter().copied().filter(|&it| values[it as usize] == Some(true)),
                    1.0,
                ));
                WORLDS.check(rows.len(), place)?;
            }
            if is_sound && depth < free.len() {
                depth += 1;
            } else {
                while depth > 0 && values[free[depth - 1] as usize].take_if(|holds| *holds).is_some() {
                    depth -= 1;
                }
            }
            let Some(&fact) = free[..depth].last() else { break };
            values[fact as usize] = Some(values[fact as usize].is_some());
            is_sound = readers[&fact].iter().all(|rule| rule.truth(values, steps) != Some(false));
            WORLD_STEPS.check(*steps, place)?;
        }
    }
    if rows.is_empty() {
        return Err(place.error("no world satisfies this and the other entries of `:init`"));
    }
    Ok(Factor::new(facts, rows))
}

/// The independent doubts that `items` leave. Their facts are taken out of those that are `holding`.
pub(super) fn read_doubts(
    items: &[&Expr],
    holding: &mut Vec<(Fact, u32)>,
    denied: &[(Fact, u32)],
    file: &Place,
) -> Result<Vec<Doubt>, Error> {
    let (mut reader, mut rules, mut draws) = (Reader::default(), Vec::new(), Vec::new());
    for item in items {
        if item.split().is_some_and(|(head, _)| head == "probabilistic") {
            let draw = reader.draw(item, file)?;
            draws.push(reader.entry(draw, item.line));
        } else {
            let rule = reader.rule(item, file)?;
            rules.push(reader.entry(rule, item.line));
        }
    }
    let mut values = vec![None; reader.facts.len()];
    for (list, holds) in [(denied, false), (&holding[..], true)] {
        list.iter()
            .filter_map(|it| reader.numbers.get(&it.0))
            .for_each(|&it| values[it as usize] = Some(holds));
    }
    holding.retain(|(fact, _)| !reader.numbers.contains_key(fact));

    let mut ties = UnionFind::new(reader.facts.len());
    for facts in rules.iter().map(|it| &it.facts).chain(draws.iter().map(|it| &it.facts)) {
        facts.windows(2).for_each(|pair| _ = ties.union(pair[0], pair[1]));
    }
    let mut groups = BTreeMap::<Option<u32>, (Vec<&Entry<Rule>>, Vec<&Entry<Factor>>)>::new();
    let key = |facts: &[u32]| facts.first().map(|&fact| ties.find(fact));
    rules.iter().for_each(|rule| groups.entry(key(&rule.facts)).or_default().0.push(rule));
    draws.iter().for_each(|draw| groups.entry(key(&draw.facts)).or_default().1.push(draw));
    let (mut doubts, mut steps) = (Vec::new(), 0);
    for (rules, draws) in groups.into_values() {
        let place =
            file.at(rules.iter().map(|it| it.line).chain(draws.iter().map(|it| it.line)).min().unwrap_or(0));
        let drawn: FxHashSet<u32> = draws.iter().flat_map(|draw| draw.facts.iter().copied()).collect();
        if let Some(&fact) = drawn.iter().filter(|&&fact| values[fact as usize] == Some(false)).min() {
            return Err(
                place.error(format!("{} is given as both false and possible", reader.facts[fact as usize]))
            );
        }
        let sure = drawn.iter().copied().filter(|&fact| values[fact as usize] == Some(true));
        let mut factors = vec![Factor::new(sure.clone(), vec![Row::new(sure, 1.0)])];
        factors.push(allowed(&rules, &mut values, &mut steps, &place)?);
        factors.extend(draws.iter().map(|draw| draw.body.clone()));
        let joint = exact_product(&factors, &place)?;
        let doubt = Doubt::new(&joint, |fact| reader.facts[fact as usize].clone(), place.line);
        doubts.extend((!joint.facts.is_empty()).then_some(doubt));
    }
    Ok(doubts)
}
