# What training, preparing and evaluating share. A later entry of the list overrides an earlier one.
defaults:
  - _self_
  - builtin
  - trainer: default
  - callbacks: none
  - logger: wandb
  - model: default
  - network: default
  - targets: default
  - loss: default
  - regions: owlvit
  - data: scenes
  - mix: none
  - experiment: null # the model file's own choice, which by default is sl_ccrf

protocol: merged # merged | any: what the targets aim at, and whose val Recall@1 picks the best checkpoint
effort: normal # fast | normal | thorough: how many views of a photo the detector gets, for labels
seed: 0
test: true # false leaves the test split alone
init: null # a checkpoint, or shipped, whose model and weights the run starts from
trust: false # let a stored run or checkpoint import classes from outside this package, and name paths to write
cache_dir: null # null: the user's cache folder
output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}

data:
  _target_: ${builtin.data.${data.format}}
  format: null
  root: null
  images: null # null: <root>/flickr30k-images, or else <root>
  splits: null # null: <root>
  name: null # which of a folder's files, for mdetr, refcoco and coco: flickr_mergedGT, refcoco+, 2017, ...
  prompts: null # for a set of labels: the words for a class, as in {RBC: red blood cell}
  batch_size: 16
  batch_unit: images # images, each with all its captions | captions
  workers: 0 # loader processes; 0: one thread reads ahead
  unboxed_in_chain: false # evaluate with the phrases that have no box in the chain too, as prediction must

regions:
  _target_: ${builtin.regions.${regions.kind}}
  kind: null
  # For regions=owlvit and owlv2
  model: google/owlvit-base-patch32 # a hub name or a folder
  keep: null # boxes to store for an image; null: all 576, at 0.9 MB an image
  int8: false # round the image encoder to 8 bits, which an x86 CPU runs faster; it has a store of its own
  # For regions=imported
  source: null # a file, a folder or a glob
  skip_damaged: false # pass over rows that are cut short, in place of stopping

encoder:
  name: google-bert/bert-base-uncased # a hub name or a folder
  finetune: false
  lr: 2e-5 # when fine-tuned
  bf16: false # encode the captions in bfloat16 where the hardware can: faster, with slightly different states

# How a detector's boxes are thinned. Other regions are all candidates.
candidates:
  per_phrase: 16 # the best for the phrase itself
  shared: 9 # the best for any of the head words
  nms: 0.7
  groups: true # add boxes around several detections, and the whole image
  descriptions: true # look for "a boy in a hat" as "a boy", with cues for where "a hat" is
  colours: false # add cues for the colours inside each box, which needs the image files
  head_words: 300

# Training captions that are composed from the data's own boxes, for each photo.
compose:
  captions: 0 # at most this many that tell look-alikes apart: by side, order, size or what they wear
  absent: 0 # phrases that the photo does not show, from which presence is learnt
  logic: 0 # about this many that deny something, are untrue, or name another one; for model.reasons

optimizer:
  lr: 2e-3
  rates: {} # in place of lr, for parts of the network by name, as in +optimizer.rates.counting=1e-2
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
