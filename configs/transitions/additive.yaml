_target_: grounding.model.transitions.AdditiveTransitions # the paper's
