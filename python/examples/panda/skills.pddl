(define (domain serving)
  (:predicates (held ?cube) (loose ?cube) (on ?cube ?plate) (plate ?plate))
  (:action pick
    :parameters (?cube)
    :precondition (loose ?cube)
    :effect (and (held ?cube) (not (loose ?cube))))
  (:action place
    :parameters (?cube ?plate)
    :precondition (and (held ?cube) (plate ?plate))
    :effect (and (on ?cube ?plate) (not (held ?cube)))))
