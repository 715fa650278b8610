; Relations from a detector's boxes in one image. An object's `box` is [left, bottom, right, top] in pixels, with y upwards.
; The camera looks down at a slant, so the lower of two things is the nearer.
(define (domain image)
  (:requirements :typing :adl :numeric-fluents :derived-predicates :probabilistic-effects)
  (:types item furniture - thing)
  (:predicates (real ?a - thing) (holding ?a - item) (stowed ?a - item) (dropped)
               (in-sight ?a - item) (on ?a - item ?b - furniture) (blocks ?a ?b - item))
  (:functions (box-0 ?a - thing) (box-1 ?a - thing) (box-2 ?a - thing) (box-3 ?a - thing))

  (:derived (in-sight ?a - item) (and (not (holding ?a)) (not (stowed ?a))))
  ; Its foot lies within the furniture's box.
  (:derived (on ?a - item ?b - furniture)
    (and (in-sight ?a) (< (box-0 ?a) (box-2 ?b)) (< (box-0 ?b) (box-2 ?a))
         (>= (box-1 ?a) (box-1 ?b)) (<= (box-1 ?a) (box-3 ?b))))
  ; Their boxes overlap, and it is the nearer.
  (:derived (blocks ?a ?b - item)
    (and (real ?a) (in-sight ?a) (in-sight ?b) (< (box-0 ?a) (box-2 ?b)) (< (box-0 ?b) (box-2 ?a))
         (< (box-1 ?a) (box-1 ?b)) (< (box-1 ?b) (box-3 ?a))))

  ; A thing that is not real is in nobody's way, and to pick it is a failure.
; The risks are made up: one try in 50 drops a thing, and one in 3 knocks over what is in the way.
  (:action pick
    :parameters (?a - item)
    :precondition (and (real ?a) (in-sight ?a) (forall (?o - item) (not (holding ?o))))
    :effect (and (holding ?a) (probabilistic 0.02 (dropped))
                 (when (exists (?o - item) (blocks ?o ?a)) (probabilistic 1/3 (dropped)))))

  (:action stow
    :parameters (?a - item)
    :precondition (holding ?a)
    :effect (and (stowed ?a) (not (holding ?a)))))
