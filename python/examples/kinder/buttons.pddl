; A button is pressed by a touch of the robot or of the stick that it holds. As in skills.pddl, the quick model gives the outcomes.
(define (domain buttons)
  (:requirements :typing :adl :numeric-fluents)
  (:types robot thing button area wall)
  (:predicates (busy) (holding ?t - thing) (near ?b - button) (pressed ?b - button))
  (:functions (x ?o - object) (y ?o - object))

  (:action pick
    :parameters (?t - thing)
    :control (?angle ?shift ?arm ?room - number)
    :precondition (and (not (busy))
                       (>= ?angle -3.2) (<= ?angle 3.2) (>= ?shift -0.2) (<= ?shift 0.2)
                       (>= ?arm 0) (<= ?arm 1) (>= ?room 0) (<= ?room 0.02))
    :effect (and (busy) (holding ?t)))

  (:action press
    :parameters (?b - button)
    :control (?x ?y ?theta ?arm ?room - number)
    :precondition (and (not (pressed ?b)) (or (busy) (near ?b))
                       (>= ?x 0) (<= ?x 5) (>= ?y 0) (<= ?y 5) (>= ?theta -3.2) (<= ?theta 3.2)
                       (>= ?arm 0) (<= ?arm 1) (>= ?room 0) (<= ?room 0.02))
    :effect (pressed ?b))

  (:action park
    :parameters (?t - thing)
    :control (?x ?y ?theta ?arm ?room - number)
    :precondition (and (holding ?t)
                       (>= ?x 0) (<= ?x 5) (>= ?y 0) (<= ?y 5) (>= ?theta -3.2) (<= ?theta 3.2)
                       (>= ?arm 0) (<= ?arm 1) (>= ?room 0) (<= ?room 0.02))
    :effect (and (not (busy)) (not (holding ?t)) (assign (x ?t) ?x) (assign (y ?t) ?y))))
