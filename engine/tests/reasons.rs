//! The reason that is given for a step is true of the domain's exact values.

mod common;

use common::*;
use subgoal_engine::*;

#[test]
fn a_reason_holds_against_value_iteration() {
    let mut merits = Vec::new();
    for seed in 0..300 {
        let table = Table::random(seed, 12);
        let mut search = Search::new(&table, Options::default()).unwrap();
        let answer = search.run(&START, &mut noise, &budget(2 + seed % 30)).unwrap();
        let (values, explored) = (table.values(), search.explored(0));
        let reasoned: Vec<_> = explored.nodes.iter().filter_map(|node| Some((node, node.reason?))).collect();
        assert_eq!(reasoned.len(), answer.plan.len());
        for (node, Reason { merit, rival, amounts: [own, other], .. }) in reasoned {
            let chosen = node.subgoals.iter().position(|subgoal| subgoal.chosen).unwrap();
            let worth = |place: usize| {
                table.worth(&values, node.state.unwrap(), node.subgoals[place].candidate.subgoal)
            };
            assert_ne!(rival, Some(chosen));
            assert_eq!(rival.is_none(), node.subgoals.len() == 1);
            let is_true = match merit {
                Merit::Safer => {
                    own > other && (0..node.subgoals.len()).all(|place| worth(place) <= worth(chosen) + 1e-6)
                }
                Merit::OnlyProved => own >= other && worth(chosen) >= own - 1e-6,
                Merit::LooksSafer => own > other,
                Merit::FewerSteps | Merit::LooksShorter => own < other,
                merit => matches!(merit, Merit::Alone | Merit::Tied),
            };
            assert!(is_true, "seed {seed}: {merit:?} with {own} and {other}");
            merits.push(merit);
        }
    }
    for merit in [Merit::Alone, Merit::Safer, Merit::LooksSafer, Merit::OnlyProved, Merit::FewerSteps] {
        assert!(merits.contains(&merit), "{merit:?}");
    }
}
