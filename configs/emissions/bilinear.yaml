_target_: grounding.model.emissions.BilinearEmissions # the paper's
