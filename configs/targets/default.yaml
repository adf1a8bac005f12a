_target_: ${builtin.targets.${model.labels}}
