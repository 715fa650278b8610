//! Reads the rules for derived predicates, and orders them into strata.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Atom, Compiler, Effect, Expr, Formula, Term};
use crate::skills::{Parts, Skill};
use crate::{Error, Place};

/// Reads each `(:derived (NAME ?VARIABLE...) CONDITION)`, given by its line and what follows the keyword.
pub(super) fn read_rules<'a>(
    parts: &mut Parts,
    sections: impl Iterator<Item = (u32, &'a [Expr])>,
    file: &Place,
) -> Result<(), Error> {
    // A rule may use a predicate that a later one derives, so all heads are declared first.
    let mut heads = Vec::new();
    for (line, items) in sections {
        let place = file.at(line);
        let malformed = || place.error("expected `(:derived (NAME ?VARIABLE...) CONDITION)`");
        let [head, body] = items else { return Err(malformed()) };
        let (name, variables) = head.split().ok_or_else(malformed)?;
        let symbol = parts.vocabulary.add_predicate(name, &Expr::typed_list(variables, file)?, &place)?;
        heads.push((name, symbol, head.with_items(variables.iter().cloned()), body, place));
    }
    let symbols: Vec<u32> = heads.iter().map(|head| head.1).collect();
    for (name, symbol, variables, body, place) in heads {
        let mut compiler = Compiler {
            vocabulary: &parts.vocabulary,
            objects: &mut parts.constants,
            undeclared: Some(&mut parts.undeclared),
            file: &place,
            scope: Vec::new(),
            quantified: Vec::new(),
            controls: None,
        };
        let parameters = compiler.declare(&variables)?;
        let precondition = compiler.formula(body, true)?;
        parts.rule_texts.push([variables, body.clone()]);
        let atom = Atom { symbol, terms: (0..parameters.len()).map(Term::Variable).collect() };
        let (name, effect) = (name.to_owned(), Effect::Set { atom, positive: true });
        parts.rules.push(Skill {
            name,
            parameters,
            variables: Vec::new(),
            quantified: Vec::new(),
            controls: Vec::new(),
            precondition,
            effect,
            sensor: None,
            onset: None,
            place,
        });
    }
    stratify(parts, &symbols)
}

/// Gives the predicates that derive each other one stratum, above all that they use. `heads` has each rule's own.
fn stratify(parts: &mut Parts, heads: &[u32]) -> Result<(), Error> {
    let mut uses = Vec::new();
    for (rule, &head) in parts.rules.iter().zip(heads) {
        rule.precondition.visit(&mut |part| {
            if let Formula::Atom { atom, positive } = part {
                uses.push((rule, head, atom.symbol, *positive));
            }
        });
    }
    let mut graph = DiGraph::<(), ()>::new();
    for _ in 0..parts.vocabulary.predicates.len() {
        graph.add_node(());
    }
    for &(_, head, used, _) in &uses {
        graph.add_edge(NodeIndex::from(head), NodeIndex::from(used), ());
    }
    let mut strata = vec![0; graph.node_count()];
    for (component, stratum) in kosaraju_scc(&graph).iter().zip(0..) {
        component.iter().for_each(|predicate| strata[predicate.index()] = stratum);
    }
    for (rule, head, used, positive) in uses {
        if !positive && strata[head as usize] == strata[used as usize] {
            let (own, other) = (&rule.name, parts.vocabulary.predicates.name(used));
            let cycle = if head == used { String::new() } else { format!(", which depends on `{own}`") };
            let cause = format!("a cycle through negation: the rule for `{own}` negates `{other}`{cycle}");
            return Err(rule.place.error(cause));
        }
    }
    parts.vocabulary.strata = heads.iter().map(|&head| (head, strata[head as usize])).collect();
    Ok(())
}
