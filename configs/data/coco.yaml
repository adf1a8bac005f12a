# @package _global_
data:
  format: coco

init: shipped # the model that learns the set's classes
