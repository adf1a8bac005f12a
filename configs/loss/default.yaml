_target_: grounding.model.ours.loss.SoftLabelLoss
