_target_: grounding.regions.owl.Owl
model: google/owlvit-large-patch14
