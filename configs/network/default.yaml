_target_: ${builtin.network.${model.architecture}}
