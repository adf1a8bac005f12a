_target_: grounding.model.transitions.GeometricTransitions # ours
