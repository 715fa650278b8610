; Two books go on a shelf. Each try drains the battery, and one in four changes nothing else.
(define (domain shelf)
  (:predicates (stands ?b)) (:functions (battery) (x ?b) (width ?b))
  (:action shelve
    :parameters (?b)
    :control (?x - number)
    :precondition (and (not (stands ?b)) (>= (battery) 2) (>= ?x 0) (<= (+ ?x (width ?b)) 1)
                       (forall (?o) (imply (stands ?o) (or (<= (+ ?x (width ?b)) (x ?o)) (>= ?x (+ (x ?o) (width ?o)))))))
    :effect (and (decrease (battery) 2) (probabilistic 0.75 (and (stands ?b) (assign (x ?b) ?x))))))

(define (problem two) (:domain shelf)
  (:objects a b)
  (:init (= (battery) 6) (= (x a) -1) (= (x b) -1) (= (width a) 0.5) (= (width b) 0.375))
  (:goal (and (stands a) (stands b))))
