# @package _global_
defaults:
  - default@targets

model:
  labels: soft
