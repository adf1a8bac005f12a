kind: owlvit
