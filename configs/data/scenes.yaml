# @package _global_
defaults:
  - override /regions: shapes

data:
  _target_: grounding.data.scenes.Scenes
  scenes: { train: 1500, val: 150, test: 300 }

encoder:
  name: google/bert_uncased_L-2_H-128_A-2

# ε scores each region blind to the others, so that only τ can tell look-alikes apart.
model:
  attention_layers: 0
