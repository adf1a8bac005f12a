_target_: grounding.model.losses.SoftLabelLoss
