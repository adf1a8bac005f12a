kind: owlvit
model: google/owlvit-large-patch14
