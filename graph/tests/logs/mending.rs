use subgoal_graph::*;

use crate::world::*;

fn with(old: &str, new: &str) -> Skills {
    assert!(KITCHEN.contains(old));
    skills(&KITCHEN.replace(old, new))
}

/// Each finding but those that bear a condition out, with its skill.
fn faults(skills: &Skills, log: &[Episode]) -> Vec<(String, Finding)> {
    let all = check_log(skills, log).unwrap().skills.into_iter();
    let all = all.flat_map(|own| own.findings.into_iter().map(move |it| (own.skill.clone(), it)));
    all.filter(|it| it.1.fault != Fault::UnmetCondition).collect()
}

/// Asserts that the log shows this fault of `wrong`, and that so many changes mend all its faults.
fn assert_mended(
    wrong: &Skills,
    (skill, fault, formula): (&str, Fault, &str),
    contradicts: bool,
    changes: usize,
) -> Skills {
    let log = kitchen_log(0);
    let all = faults(wrong, &log);
    let is_it = |it: &&(String, Finding)| {
        (&*it.0, it.1.fault, it.1.formula.as_deref().unwrap_or("")) == (skill, fault, formula)
    };
    let (_, finding) = all.iter().find(is_it).unwrap_or_else(|| panic!("{all:#?}"));
    assert!(finding.count > 10 && finding.contradicts == contradicts, "{finding:?}");
    assert!(
        finding.example.starts_with("log.jsonl:") && finding.example.contains(&format!("({skill} ")),
        "{finding:?}"
    );

    let mended = train_skills(&log, Some(wrong)).unwrap();
    assert_eq!(mended.changes.len(), changes, "{:#?}", mended.changes);
    assert!(faults(&mended.skills, &log).is_empty(), "{}", check_log(&mended.skills, &log).unwrap());
    let decision = plan(&mended.skills, &kitchen(3));
    assert!(
        holds_in(KITCHEN, &kitchen(3), &decision) && (decision.value - 0.857).abs() < 0.06,
        "{}",
        mended.skills.pddl()
    );
    assert!(
        mended.skills.pddl().starts_with("; A kitchen.") && mended.skills.pddl().contains("; by its handle")
    );
    mended.skills
}

#[test]
fn a_right_domain_is_left_as_it_is_and_its_conditions_are_borne_out() {
    for seed in 0..5 {
        let mended = train_skills(&kitchen_log(seed), Some(&skills(KITCHEN))).unwrap();
        assert_eq!((mended.skills.pddl(), mended.changes.len()), (KITCHEN, 0));
        let unmet = mended.audit.lines(|it| it.fault == Fault::UnmetCondition);
        assert!(unmet.iter().any(|it| it.starts_with("`pick`: (not (hot ?c)) was false in")), "{unmet:#?}");
    }
}

#[test]
fn an_effect_that_is_not_stated() {
    let wrong = with("(and (clean ?c) (wet ?c))", "(clean ?c)");
    let mended = assert_mended(&wrong, ("wash", Fault::UnexplainedChange, "(wet ?c)"), true, 1);
    assert_eq!(flat(&mended), flat(&skills(KITCHEN)));
}

#[test]
fn an_effect_that_nothing_reads_contradicts_only_if_tries_fail_by_it() {
    let blind = KITCHEN
        .replace("(when (wet ?c) (probabilistic 0.5 (shards)))", "")
        .replace("(held ?c) (wet ?c))", "(held ?c))");
    let all = faults(&skills(&blind.replace("(and (clean ?c) (wet ?c))", "(clean ?c)")), &kitchen_log(0));
    assert!(all.iter().any(|it| it.0 == "wash" && it.1.contradicts), "{all:#?}");
    let all = faults(&skills(&blind.replace("(not (wet ?c))", "(and)")), &kitchen_log(0));
    assert!(all.iter().any(|it| it.0 == "dry") && all.iter().all(|it| !it.1.contradicts), "{all:#?}");
}

#[test]
fn a_missing_delete_goes_into_the_branch_that_it_came_with() {
    let mended = assert_mended(
        &with(" (not (hand-free))", ""),
        ("pick", Fault::UnexplainedChange, "(not (hand-free))"),
        true,
        1,
    );
    assert_eq!(flat(&mended), flat(&skills(KITCHEN)));
}

#[test]
fn a_missing_condition() {
    let wrong = with("(hand-free) (not (hot ?c)))", "(hand-free))");
    let mended = assert_mended(&wrong, ("pick", Fault::MissingCondition, "(not (hot ?c))"), false, 1);
    assert!(flat(&mended).contains("(and (down ?c) (hand-free) (not (hot ?c)))"));
}

#[test]
fn a_condition_that_is_none() {
    let wrong = with("(and (held ?c) (clean ?c))", "(and (held ?c) (clean ?c) (wet ?c))");
    assert_mended(&wrong, ("shelve", Fault::FalseCondition, "(wet ?c)"), true, 1);
}

#[test]
fn an_effect_that_is_none() {
    let wrong = with(":effect (not (hot ?c))", ":effect (and (not (hot ?c)) (clean ?c))");
    assert_mended(&wrong, ("cool", Fault::MissingChange, "(clean ?c)"), true, 1);
}

#[test]
fn a_probability_that_is_too_low_contradicts_and_one_too_hopeful_is_risk() {
    let picks = "(and (held ?c) (not (down ?c)) (not (hand-free)))";
    assert_mended(
        &with("probabilistic 0.8", "probabilistic 0.3"),
        ("pick", Fault::Probability, picks),
        true,
        1,
    );
    assert_mended(
        &with("probabilistic 0.5", "probabilistic 0.1"),
        ("shelve", Fault::Probability, "(shards)"),
        false,
        1,
    );
    assert_mended(&with("probabilistic 0.8", "probabilistic 1"), ("pick", Fault::Idle, ""), false, 1);
}

#[test]
fn a_probability_that_depends_on_a_fact_gets_its_condition() {
    let wrong = with(
        "(probabilistic 0.05 (shards)) (when (wet ?c) (probabilistic 0.5 (shards)))",
        "(probabilistic 0.37 (shards))",
    );
    assert_mended(&wrong, ("shelve", Fault::Probability, "(shards)"), true, 1);
}

#[test]
fn a_precaution_is_no_fault_though_tries_without_it_worked() {
    let prudent = with("(and (held ?c) (clean ?c))", "(and (held ?c) (clean ?c) (not (wet ?c)))");
    assert!(faults(&prudent, &kitchen_log(0)).is_empty());
    assert!(train_skills(&kitchen_log(0), Some(&prudent)).unwrap().changes.is_empty());
}

#[test]
fn failures_that_are_not_stated() {
    let wrong = with("(probabilistic 0.05 (shards)) (when (wet ?c) (probabilistic 0.5 (shards)))", "");
    assert_mended(&wrong, ("shelve", Fault::Failure, ""), false, 1);
}

#[test]
fn a_skill_and_a_predicate_that_the_domain_lacks() {
    let lines = KITCHEN.lines().filter(|it| !it.contains(":action cool")).collect::<Vec<_>>().join("\n");
    let wrong = skills(&lines.replace(" (not (hot ?c))", "").replace("(hot ?c - cup)", ""));
    assert_mended(&wrong, ("cool", Fault::UnknownSkill, ""), true, 2);
}

#[test]
fn a_domain_of_names_alone_is_filled_in() {
    let names = KITCHEN[..KITCHEN.find("(:action").unwrap()].to_owned()
        + &["pick", "cool", "wash", "dry", "shelve"]
            .map(|it| format!("(:action {it} :parameters (?it - cup))"))
            .concat()
        + ")";
    let filled = train_skills(&kitchen_log(0), Some(&skills(&names))).unwrap();
    assert!(
        filled.changes.len() == 5 && flat(&filled.skills).contains("(not (hot ?it))"),
        "{}",
        filled.skills.pddl()
    );
    assert!(holds_in(KITCHEN, &kitchen(4), &plan(&filled.skills, &kitchen(4))));
}

#[test]
fn a_wrong_amount_is_found_beside_rules_that_derive() {
    let domain = "(define (domain d) (:predicates (next ?x ?y) (reaches ?x ?y) (at ?x)) (:functions (charge))
      (:derived (reaches ?x ?y) (or (next ?x ?y) (exists (?z) (and (next ?x ?z) (reaches ?z ?y)))))
      (:action go :parameters (?x ?y) :precondition (and (at ?x) (reaches ?x ?y) (>= (charge) 2))
        :effect (and (at ?y) (not (at ?x)) (decrease (charge) 2))))";
    let scene = problem(
        "(:objects a b c d) (:init (at a) (next a b) (next b c) (next c d) (= (charge) 9)) (:goal (at d))",
    );
    let (log, wrong) = (
        play(domain, &[scene], 50, 0),
        skills(&domain.replace("(decrease (charge) 2)", "(decrease (charge) 1)")),
    );
    assert!(faults(&skills(domain), &log).is_empty());
    let strict = skills(&domain.replace("(>= (charge) 2)", "(>= (charge) 8)"));
    assert!(flat(&train_skills(&log, Some(&strict)).unwrap().skills).contains("(>= (charge) 5)"));
    assert!(faults(&wrong, &log).iter().any(|it| it.1.fault == Fault::MissingChange && it.1.contradicts));
    assert_eq!(flat(&train_skills(&log, Some(&wrong)).unwrap().skills), flat(&skills(domain)));
}

#[test]
fn exploring_goes_without_untested_conditions_unless_that_may_be_fatal() {
    let mut log = kitchen_log(0);
    let names = |log: &[Episode]| {
        let untested = check_log(&skills(KITCHEN), log).unwrap().untested;
        untested.into_iter().map(|it| format!("{} {}", it.skill, it.condition)).collect::<Vec<_>>()
    };
    assert!(!names(&log).contains(&"pick (not (hot ?c))".into()));
    log.retain(|it| {
        check_log(&skills(KITCHEN), std::slice::from_ref(it))
            .unwrap()
            .lines(|it| it.fault == Fault::UnmetCondition)
            .is_empty()
    });
    assert!(
        names(&log).contains(&"pick (not (hot ?c))".into()) && !names(&log).contains(&"dry (wet ?c)".into()),
        "{:?}",
        names(&log)
    );

    let untested = check_log(&skills(KITCHEN), &log).unwrap().untested;
    let daring =
        skills(KITCHEN).daring(untested.iter().find(|it| it.condition == "(not (hot ?c))").unwrap()).unwrap();
    let task = Task::load(daring, &kitchen(2), &Loading::default().keep_all_facts(true)).unwrap();
    assert_eq!(
        Vec::from_iter(task.applicable(task.start()).into_iter().map(|it| task.name(it))),
        ["(pick cup2-0)", "(cool cup2-0)"]
    );

    let fatal = Step::to_scene(Fact::new("wash", ["cup2-0"]), kitchen(2));
    log.push(Episode::new("kitchen", kitchen(2), vec![fatal], End::Failure));
    assert_eq!(names(&log), [""; 0]);
}

#[test]
fn odd_but_right_domains_are_left_as_they_are() {
    let parts = |count: usize| Vec::from_iter((0..count).map(|it| format!("p{it}"))).join(" ");
    let jams = "(:action press :parameters (?p) :precondition (not (jammed)) :effect (probabilistic 0.1 (jammed) 0.3 (done ?p)))
                (:action tap :precondition (jammed) :effect (not (jammed))) (:action shake :precondition (jammed) :effect (not (jammed)))";
    let gusts = "(:action work :parameters (?p) :effect (and (done ?p) (forall (?q) (probabilistic 0.1 (not (done ?q))))))";
    let both = "(:types cup bowl) (:constants mug - (either cup bowl)) (:action rinse :parameters (?c - cup) :effect (done ?c))
                (:action fill :parameters (?b - bowl) :effect (jammed)) (:action work :parameters (?p) :effect (done ?p))";
    for (body, count) in [(jams, 4), (gusts, 3), (gusts, 12), (both, 2)] {
        let domain = format!("(define (domain d) (:predicates (jammed) (done ?p)) {body})");
        let scene = problem(&format!("(:objects {}) (:init) (:goal (forall (?p) (done ?p)))", parts(count)));
        let log = play(&domain, &[scene], if count > 10 { 10 } else { 200 }, 0);
        let mended = train_skills(&log, Some(&skills(&domain))).unwrap();
        assert!(
            mended.changes.is_empty() && mended.audit.repaired(&mended.skills, &log).is_none(),
            "{:?}\n{}",
            mended.changes,
            mended.audit
        );
        let idle = skills(&domain.replace("(and (done ?p) (forall", "(and (forall"));
        assert!(body != gusts || faults(&idle, &log).iter().any(|it| it.1.contradicts));
    }
}

#[test]
fn a_oneof_claims_no_odds_and_stays_one() {
    let domain = |effect: &str| {
        format!(
            "(define (domain d) (:predicates (a) (b) (used))\r\n(:action toss :precondition (not (used)) :effect {effect}))"
        )
    };
    let log = |odds: &str| {
        let truth = domain(&format!("(and (used) (probabilistic {odds}))"));
        play(&truth, &[problem("(:objects coin) (:init) (:goal (a))")], 200, 0)
    };
    let all = faults(&skills(&domain("(and (used) (oneof (a) (b)))")), &log("0.9 (a) 0.1 (b)"));
    assert!(all.len() == 1 && !all[0].1.contradicts, "{all:?}");
    let mended =
        train_skills(&log("0.5 (a) 0.5 (b)"), Some(&skills(&domain("(oneof (a) (b))")))).unwrap().skills;
    assert!(
        mended.pddl().contains("(and (oneof (a) (b)) (used))")
            && !mended.pddl().replace("\r\n", "").contains('\n'),
        "{}",
        mended.pddl()
    );
}

#[test]
fn a_thing_that_is_put_back_where_it_was_may_miss_by_as_much_as_any_other() {
    let domain = |place: &str| {
        format!(
            "(define (domain d) (:predicates (held ?b) (down ?b)) (:functions (x ?b))
               (:action put :parameters (?b) :control (?x - number) :precondition (and (held ?b) (>= ?x 1) (<= ?x 3) (>= (x ?b) 0))
                 :effect (and (down ?b) (not (held ?b)) (assign (x ?b) {place}))))"
        )
    };
    let scene = problem("(:objects cup) (:init (held cup) (= (x cup) 1)) (:goal (down cup))");
    let (mut log, x) = (play(&domain("?x"), &[scene], 150, 0), Fact::new("x", ["cup"]));
    let put_back = log.iter().filter(|it| it.steps[0].subgoal.arguments[1] == "1").count();
    assert!((10..70).contains(&put_back), "{put_back}");
    let mut errors = (1..).map(|count| 0.005 * f64::from(count).sin());
    each_scene(&mut log, |it| {
        *it = it.clone().with_numbers([(x.clone(), it.number(&x).unwrap() + errors.next().unwrap())])
    });
    assert!(faults(&skills(&domain("?x")), &log).is_empty());
    assert!(faults(&skills(&domain("(+ ?x 0.8)")), &log).iter().any(|it| it.1.contradicts));
}
