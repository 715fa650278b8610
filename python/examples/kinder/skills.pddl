; Things are picked up by suction, and stowed in the goal's region or parked elsewhere. The quick model gives the true
; outcomes, so these effects only say what each skill is for. Every motion keeps ?room on all sides.
(define (domain clutter)
  (:requirements :typing :adl :numeric-fluents)
  (:types robot thing area wall)
  (:predicates (busy) (holding ?t - thing) (wanted ?t - thing) (stowed ?t - thing) (in-way ?t - thing))
  (:functions (x ?o - object) (y ?o - object))

  (:action pick
    :parameters (?t - thing)
    :control (?angle ?shift ?arm ?room - number)
    :precondition (and (not (busy))
                       (>= ?angle -3.2) (<= ?angle 3.2) (>= ?shift -0.2) (<= ?shift 0.2)
                       (>= ?arm 0) (<= ?arm 1) (>= ?room 0) (<= ?room 0.02))
    :effect (and (busy) (holding ?t) (not (stowed ?t)) (not (in-way ?t))))

  (:action stow
    :parameters (?t - thing)
    :control (?x ?y ?theta ?arm ?room - number)
    :precondition (and (holding ?t) (wanted ?t)
                       (>= ?x 0) (<= ?x 5) (>= ?y 0) (<= ?y 5) (>= ?theta -3.2) (<= ?theta 3.2)
                       (>= ?arm 0) (<= ?arm 1) (>= ?room 0) (<= ?room 0.02))
    :effect (and (not (busy)) (not (holding ?t)) (stowed ?t) (assign (x ?t) ?x) (assign (y ?t) ?y)))

  (:action park
    :parameters (?t - thing)
    :control (?x ?y ?theta ?arm ?room - number)
    :precondition (and (holding ?t)
                       (>= ?x 0) (<= ?x 5) (>= ?y 0) (<= ?y 5) (>= ?theta -3.2) (<= ?theta 3.2)
                       (>= ?arm 0) (<= ?arm 1) (>= ?room 0) (<= ?room 0.02))
    :effect (and (not (busy)) (not (holding ?t)) (assign (x ?t) ?x) (assign (y ?t) ?y))))
