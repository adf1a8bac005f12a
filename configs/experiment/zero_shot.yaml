# @package _global_
# The detector alone, choosing among all its boxes. Nothing is trained.
network:
  _target_: grounding.model.network.ZeroShot

model:
  instances: false
  voting: false
  absent_below: 0

candidates:
  per_phrase: 0
  shared: 576
  nms: 1.0
  groups: false
  descriptions: false
  head_words: 1
