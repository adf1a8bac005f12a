# @package _global_
# The run that gave the shipped weights, with init set to those of release 4. See docs/shipped.md.
defaults:
  - shipped

data:
  splits: data/subsets/continued

compose:
  captions: 9
  owners: 1

optimizer:
  lr: 6e-4
  # This head has learnt already, so it has the common rate.
  rates: {counting: 6e-4}

test: false
