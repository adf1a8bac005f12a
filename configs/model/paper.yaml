# @package _global_
# The authors' architecture and settings.
defaults:
  - override /emissions: bilinear
  - override /transitions: additive

model:
  encoders: paper
  width: 1024
  attention_layers: 0
  context: m
  regression_beta: 1.0
  regressed: targets
  # None of our extensions.
  voting: false
  instances: false
  null_label: false
  entities: false

candidates:
  per_phrase: 0
  shared: 100
  nms: 0.7
  groups: false
  descriptions: false

data:
  batch_size: 16
  batch_unit: captions

optimizer:
  lr: 5e-5
  betas: [0.9, 0.98]
  weight_decay: 0
  schedule: constant

trainer:
  max_epochs: -1
  max_steps: 50000
  gradient_clip_val: 10
  gradient_clip_algorithm: value
