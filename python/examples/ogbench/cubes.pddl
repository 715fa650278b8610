; Cubes go to places of their own, which may be on one another. One that is in the way is parked on the table.
(define (domain cubes)
  (:requirements :typing :adl :numeric-fluents)
  (:types cube)
  (:predicates
    (busy) (holding ?c - cube) (home ?c - cube)
    (on ?c ?below - cube)
    (occupies ?c ?owner - cube)     ; it is in the other's place
    (belongs-on ?c ?below - cube))
  ; A cube in the air has no place, which is told as 0, 0.
  (:functions (x ?c - cube) (y ?c - cube) (home-x ?c - cube) (home-y ?c - cube))

  (:action pick
    :parameters (?c - cube)
    :precondition (and (not (busy)) (forall (?o - cube) (not (on ?o ?c))))
    :effect (and (busy) (holding ?c) (not (home ?c)) (assign (x ?c) 0) (assign (y ?c) 0)
                 (forall (?o - cube) (and (not (on ?c ?o)) (not (occupies ?c ?o))))))

  (:action place
    :parameters (?c - cube)
    :precondition (and (holding ?c)
                       (forall (?o - cube) (and (not (occupies ?o ?c)) (imply (belongs-on ?c ?o) (home ?o)))))
    :effect (and (not (busy)) (not (holding ?c)) (home ?c)
                 (assign (x ?c) (home-x ?c)) (assign (y ?c) (home-y ?c))
                 (forall (?o - cube) (when (belongs-on ?c ?o) (on ?c ?o)))))

  (:action park
    :parameters (?c - cube)
    :control (?x ?y - number)
    :precondition (and (holding ?c) (>= ?x 0.3) (<= ?x 0.55) (>= ?y -0.31) (<= ?y 0.31)
                       (forall (?o - cube)
                         (and (or (= ?o ?c)
                                  (>= (- ?x (x ?o)) 0.085) (>= (- (x ?o) ?x) 0.085)
                                  (>= (- ?y (y ?o)) 0.085) (>= (- (y ?o) ?y) 0.085))
                              (or (>= (- ?x (home-x ?o)) 0.085) (>= (- (home-x ?o) ?x) 0.085)
                                  (>= (- ?y (home-y ?o)) 0.085) (>= (- (home-y ?o) ?y) 0.085)))))
    :effect (and (not (busy)) (not (holding ?c)) (assign (x ?c) ?x) (assign (y ?c) ?y))))
