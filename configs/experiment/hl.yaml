# @package _global_
model:
  labels: hard
  chain: false
