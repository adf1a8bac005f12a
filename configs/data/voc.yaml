# @package _global_
data:
  format: voc

init: shipped # the model that learns the set's classes
