# @package _global_
model:
  labels: soft
  chain: true
