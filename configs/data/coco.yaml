# @package _global_
task: detection

data:
  _target_: grounding.detection.sets.Coco
