; Learned by subgoal from 40 episodes, with 40 tries.
; (unexplained-failure) is a risk that the log can only estimate: it has few tries, or the facts do not say
;   why they failed.
(define (domain learned)
  (:requirements :negative-preconditions :conditional-effects :probabilistic-effects :numeric-fluents
                 :constraints)
  (:predicates (held ?x) (hung ?x) (unexplained-failure))
  (:functions (mass ?x))
  (:constraints (always (not (unexplained-failure))))

  ; Of 40 tries, 28 worked, 0 changed nothing and 12 failed.
  ; 0 of 23 failed where (< (mass ?x) 0.65).
  ; 12 of 17 failed where (>= (mass ?x) 0.65).
  ; That log tested none of its conditions.
  (:action hang
    :parameters (?x)
    :precondition (held ?x)
    :effect (and (hung ?x) (not (held ?x))
                 (when (< (mass ?x) 0.65) (probabilistic 0.011 (unexplained-failure)))
                 (when (>= (mass ?x) 0.65) (probabilistic 0.69 (unexplained-failure))))))
