# What training, preparing and evaluating share. A later entry of the list overrides an earlier one.
defaults:
  - _self_
  - trainer: default
  - logger: wandb
  - model: default
  - regions: owlvit
  - data: scenes
  - experiment: sl_ccrf

protocol: merged # merged | any: what the targets aim at, and whose val Recall@1 picks the best checkpoint
seed: 0
test: true # false leaves the test split alone
cache_dir: null # null: the user's cache folder
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}

data:
  root: null
  images: null # null: <root>/flickr30k-images
  splits: null # null: <root>
  batch_size: 16
  batch_unit: images # images, each with all its captions | captions
  workers: 0 # loader processes; 0: one thread reads ahead
  unboxed_in_chain: false # evaluate with the phrases that have no box in the chain too, as prediction must

regions:
  # For regions=owlvit
  model: google/owlvit-base-patch32 # a hub name or a folder
  keep: null # boxes to store for an image; null: all 576, at 0.9 MB an image
  int8: false # faster on an x86 CPU, with slightly different features in a store of their own
  # For regions=imported
  source: null # a file, a folder or a glob
  skip_damaged: false # pass over rows that are cut short, in place of stopping

encoder:
  name: google-bert/bert-base-uncased # a hub name or a folder
  finetune: false
  lr: 2e-5 # when fine-tuned

# How OWL-ViT's boxes are thinned. Other regions are all candidates.
candidates:
  per_phrase: 16 # the best for the phrase itself
  shared: 9 # the best for any of the head words
  nms: 0.7
  groups: true # add boxes around several detections, and the whole image
  head_words: 300

optimizer:
  lr: 2e-3
  betas: [0.9, 0.98]
  weight_decay: 0.1
  schedule: linear # linear: warm up, then fall to zero | constant

# The run folder is ours to write, so Hydra keeps no files or log of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}
