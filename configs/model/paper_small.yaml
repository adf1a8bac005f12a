# @package _global_
# The authors' network, narrowed, with a schedule for a CPU.
defaults:
  - paper

model:
  width: 128

data:
  batch_size: 8
  batch_unit: images

optimizer:
  lr: 3e-3
  schedule: linear

trainer:
  max_epochs: 10
  max_steps: -1
