; The skills state no risk. In the log that the model learned from, a cup of more than 0.6 kg was dropped three times in ten.
(define (domain cups) (:predicates (hung ?c)) (:functions (mass ?c))
  (:action hang :parameters (?c) :precondition (and (not (hung ?c)) (> (mass ?c) 0)) :effect (hung ?c)))

(define (problem two) (:domain cups) (:objects a b) (:init (= (mass a) 0.2) (= (mass b) 0.9)) (:goal (forall (?c) (hung ?c))))
