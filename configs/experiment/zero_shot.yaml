# @package _global_
# The detector alone, choosing among all its boxes. Nothing is trained.
model:
  architecture: zero_shot
  voting: false

candidates:
  per_phrase: 0
  shared: 576
  nms: 1.0
  groups: false
  head_words: 1
