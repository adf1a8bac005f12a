_target_: grounding.regions.owl.Owl
model: google/owlvit-base-patch16
