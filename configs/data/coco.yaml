# @package _global_
task: detection

data:
  _target_: grounding.data.sets.Coco
