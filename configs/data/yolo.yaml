# @package _global_
data:
  format: yolo

init: shipped # the model that learns the set's classes
