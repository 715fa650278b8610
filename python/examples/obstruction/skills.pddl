; These skills know only that boxes must not overlap. The room that the fingers need is learned from failures.
;
; `box` is a footprint as [x0, y0, x1, y1], and `top` a height above the table, in metres. The controls are the new place of the
; footprint's lowest corner.
(define (domain obstruction)
  (:requirements :typing :adl :numeric-fluents)
  (:types block table region)
  (:predicates (held ?b - block) (busy) (turned) (wanted ?b - block) (in-way ?b - block) (on ?b - block ?r - region))
  (:functions (length ?b - block) (breadth ?b - block) (height ?b - block) (top ?o)
              (box-0 ?o) (box-1 ?o) (box-2 ?o) (box-3 ?o))

  ; The fingers open along y.
  (:action pick
    :parameters (?b - block)
    :precondition (not (busy))
    :effect (and (busy) (held ?b) (not (turned)) (not (in-way ?b))))

  ; They open along x.
  (:action pick-turned
    :parameters (?b - block)
    :precondition (not (busy))
    :effect (and (busy) (held ?b) (turned) (not (in-way ?b))))

  (:action put
    :parameters (?b - block ?t - table ?r - region)
    :control (?x ?y - number)
    :precondition (and (held ?b)
                       (>= ?x (box-0 ?t)) (<= (+ ?x (length ?b)) (box-2 ?t))
                       (>= ?y (box-1 ?t)) (<= (+ ?y (breadth ?b)) (box-3 ?t))
                       (or (<= (+ ?x (length ?b)) (box-0 ?r)) (>= ?x (box-2 ?r))
                           (<= (+ ?y (breadth ?b)) (box-1 ?r)) (>= ?y (box-3 ?r)))
                       (forall (?o - block)
                         (or (held ?o)
                             (<= (+ ?x (length ?b)) (box-0 ?o)) (>= ?x (box-2 ?o))
                             (<= (+ ?y (breadth ?b)) (box-1 ?o)) (>= ?y (box-3 ?o)))))
    :effect (and (not (busy)) (not (held ?b)) (not (turned)) (assign (top ?b) (height ?b))
                 (assign (box-0 ?b) ?x) (assign (box-2 ?b) (+ ?x (length ?b)))
                 (assign (box-1 ?b) ?y) (assign (box-3 ?b) (+ ?y (breadth ?b)))))

  ; Onto the middle of the region.
  (:action deliver
    :parameters (?b - block ?r - region)
    :precondition (and (held ?b) (wanted ?b) (forall (?o - block) (not (in-way ?o))))
    :effect (and (not (busy)) (not (held ?b)) (not (turned)) (on ?b ?r) (assign (top ?b) (+ (top ?r) (height ?b)))
                 (assign (box-0 ?b) (/ (- (+ (box-0 ?r) (box-2 ?r)) (length ?b)) 2))
                 (assign (box-2 ?b) (/ (+ (+ (box-0 ?r) (box-2 ?r)) (length ?b)) 2))
                 (assign (box-1 ?b) (/ (- (+ (box-1 ?r) (box-3 ?r)) (breadth ?b)) 2))
                 (assign (box-3 ?b) (/ (+ (+ (box-1 ?r) (box-3 ?r)) (breadth ?b)) 2)))))
