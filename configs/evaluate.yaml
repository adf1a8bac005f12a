# The checkpoint's own settings are the defaults; whatever the command line names replaces them.
defaults:
  - base
  - _self_
  - override hydra/job_logging: none

checkpoint: null
split: test
