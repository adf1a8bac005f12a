# @package _global_
# The model of experiment=shipped, for any data. It needs a detector, and the image files.
model:
  members: 3
  reads_caption: true
  reasons: true
  relations: true
  tree: true
  null_label: true
  present_prior: 0.57
  absent_below: 0.1
  voting_iou: 0.27
  voting_weight: 5

targets:
  power: 8

compose:
  captions: 12
  absent: 7
  logic: 10
  owners: 2
  swaps: 3
  actions: 9
  relations: 12

candidates:
  colours: true

optimizer:
  # No direction helps until its count is right, so these heads are slow to start.
  rates: {counting: 5e-3, relations: 1e-2, numbers: 6e-3}
  # This head would soon learn the words of its training photos by heart.
  decays: {presence: 2}

encoder:
  bf16: true

trainer:
  max_epochs: 6
  # Sides and sizes improve to the end, which val cannot see, so the final weights are kept.
  check_val_every_n_epoch: 6
