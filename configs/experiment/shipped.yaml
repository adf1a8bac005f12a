# @package _global_
# The shipped model's design, trained from scratch. It needs data.root and mix.coco.root; data.splits=null trains it on the official splits.
# python -m benchmarks.rebuild runs it with the chunker, several seeds and the listed COCO photos.
defaults:
  - best
  - override /data: flickr30k
  - override /mix: coco

data:
  splits: data/subsets/shipped

regions:
  int8: true
