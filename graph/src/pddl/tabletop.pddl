; The skills for a LIBERO task that comes with none. To change them, give a copy of this file beside the task.
(define (domain tabletop)
  (:requirements :adl)
  (:types item fixture region)
  (:predicates
    ; LIBERO's own. Its `close` and `turnoff` are read as their negations.
    (on ?x ?support) (in ?x ?container) (open ?x) (turnon ?x)
    (hand-empty) (holding ?x - item)
    ; ?x can be reached only while ?door is open.
    (behind ?x ?door)
    (part-of ?region - region ?whole) (surface ?x) (container ?x) (openable ?x) (switchable ?x))

  (:action pick
    :parameters (?x - item ?from)
    :precondition (and (hand-empty) (or (on ?x ?from) (in ?x ?from))
                       (forall (?door) (imply (behind ?x ?door) (open ?door)))
                       (forall (?y - item ?part)
                         (imply (or (= ?part ?x) (part-of ?part ?x)) (not (or (on ?y ?part) (in ?y ?part))))))
    :effect (and (holding ?x) (not (hand-empty)) (not (on ?x ?from)) (not (in ?x ?from))
                 (forall (?door ?part)
                   (when (and (openable ?door) (not (= ?door ?x)) (not (part-of ?door ?x))
                              (or (= ?part ?x) (part-of ?part ?x)))
                     (not (behind ?part ?door))))))

  (:action place-on
    :parameters (?x - item ?to)
    :precondition (and (holding ?x) (surface ?to) (not (= ?x ?to)) (not (part-of ?to ?x))
                       (forall (?door) (imply (behind ?to ?door) (open ?door))))
    :effect (and (on ?x ?to) (hand-empty) (not (holding ?x))
                 (forall (?door ?part)
                   (when (and (behind ?to ?door) (or (= ?part ?x) (part-of ?part ?x))) (behind ?part ?door)))))

  (:action place-in
    :parameters (?x - item ?to)
    :precondition (and (holding ?x) (container ?to) (not (= ?x ?to)) (not (part-of ?to ?x))
                       (forall (?door) (imply (behind ?to ?door) (open ?door))))
    :effect (and (in ?x ?to) (hand-empty) (not (holding ?x))
                 (forall (?door ?part)
                   (when (and (behind ?to ?door) (or (= ?part ?x) (part-of ?part ?x))) (behind ?part ?door)))))

  (:action open
    :parameters (?x)
    :precondition (and (hand-empty) (openable ?x) (not (open ?x)))
    :effect (open ?x))

  (:action close
    :parameters (?x)
    :precondition (and (hand-empty) (openable ?x) (open ?x))
    :effect (not (open ?x)))

  (:action turn-on
    :parameters (?x)
    :precondition (and (hand-empty) (switchable ?x) (not (turnon ?x)))
    :effect (turnon ?x))

  (:action turn-off
    :parameters (?x)
    :precondition (and (hand-empty) (switchable ?x) (turnon ?x))
    :effect (not (turnon ?x))))
