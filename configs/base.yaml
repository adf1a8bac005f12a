# What training, preparing and evaluating share. A later entry of the list overrides an earlier one.
defaults:
  - settings # every key, with its default and its meaning, is defined in grounding/runs/settings.py
  - _self_
  - trainer: default
  - callbacks: none
  - logger: wandb
  - emissions: gated
  - transitions: geometric
  - model: default
  - regions: owlvit
  - data: scenes
  - mix: none
  - experiment: null # the model file's own choice, which by default is sl_ccrf

trust: false # let a stored run or checkpoint import classes from outside this package, and name paths to write
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}

# The run folder is ours to write, so Hydra keeps no files or log of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}
