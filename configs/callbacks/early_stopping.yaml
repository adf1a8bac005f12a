early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/${protocol}_recall@1
  mode: max
  patience: 2
  min_delta: 0.0
