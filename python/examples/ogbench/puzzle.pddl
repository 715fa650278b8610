; Lights Out: a press switches a button and those beside it. A button is wired to itself too.
(define (domain puzzle)
  (:requirements :typing :negative-preconditions :conditional-effects :action-costs)
  (:types button)
  (:predicates (lit ?b - button) (wired ?b ?other - button))
  (:functions (total-cost))
  (:action press
    :parameters (?b - button)
    :effect (and (increase (total-cost) 1)
                 (forall (?other - button)
                   (and (when (and (wired ?b ?other) (lit ?other)) (not (lit ?other)))
                        (when (and (wired ?b ?other) (not (lit ?other))) (lit ?other)))))))
