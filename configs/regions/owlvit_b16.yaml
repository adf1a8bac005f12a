kind: owlvit
model: google/owlvit-base-patch16
