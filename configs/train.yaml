defaults:
  - base
  - _self_
  - override hydra/job_logging: none

resume: null # a run folder to go on with
