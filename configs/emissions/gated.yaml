_target_: grounding.model.emissions.GatedEmissions # ours
