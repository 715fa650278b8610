; The skills state no risk. In the log that the model learned from, three wet cups in ten were dropped, and no dry one.
(define (domain cups) (:predicates (wet ?c) (hung ?c))
  (:action hang :parameters (?c) :precondition (not (hung ?c)) :effect (hung ?c)))

(define (problem three) (:domain cups) (:objects a b c) (:init (wet a) (wet c)) (:goal (forall (?c) (hung ?c))))
