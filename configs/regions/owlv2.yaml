_target_: grounding.regions.owl.Owl
model: google/owlv2-base-patch16-ensemble
