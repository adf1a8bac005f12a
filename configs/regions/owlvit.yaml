_target_: grounding.regions.owl.Owl
