; Meta-World's tasks, cut into subgoals. Each effect is what a skill is meant to do; how often it does is learned.
(define (domain meta-world)
  (:requirements :typing :negative-preconditions)
  (:types puck peg - item item handle - thing spot hole)
  (:predicates (near ?t - thing) (holding ?i - item) (at ?p - puck ?s - spot) (lined-up ?p - peg ?h - hole)
               (in ?p - peg ?h - hole) (hooked ?h - handle) (open ?h - handle))

  (:action reach :parameters (?t - thing)
    :precondition (not (near ?t)) :effect (near ?t))

  (:action grasp :parameters (?i - item)
    :precondition (and (near ?i) (not (holding ?i))) :effect (holding ?i))

  (:action carry :parameters (?p - puck ?s - spot)
    :precondition (and (holding ?p) (not (at ?p ?s))) :effect (at ?p ?s))

  (:action line-up :parameters (?p - peg ?h - hole)
    :precondition (and (holding ?p) (not (lined-up ?p ?h))) :effect (lined-up ?p ?h))

  (:action insert :parameters (?p - peg ?h - hole)
    :precondition (and (holding ?p) (lined-up ?p ?h) (not (in ?p ?h))) :effect (in ?p ?h))

  (:action hook :parameters (?h - handle)
    :precondition (and (near ?h) (not (hooked ?h))) :effect (hooked ?h))

  (:action pull :parameters (?h - handle)
    :precondition (and (hooked ?h) (not (open ?h))) :effect (open ?h)))
