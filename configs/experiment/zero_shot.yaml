# @package _global_
# The detector alone. A phrase's candidates are its best boxes, however many the detector has. Nothing is trained.
network:
  _target_: grounding.model.network.ZeroShot

model:
  instances: false
  voting: false
  absent_below: 0

candidates:
  per_phrase: 96
  shared: 0
  nms: 1.0
  groups: false
  descriptions: false
  head_words: 1
