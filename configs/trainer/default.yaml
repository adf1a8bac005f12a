# Arguments of Lightning's Trainer. Add any other with +trainer.NAME=VALUE.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
max_epochs: 4
max_steps: -1
gradient_clip_val: null
accumulate_grad_batches: 1
limit_train_batches: 1.0
limit_val_batches: 1.0
check_val_every_n_epoch: 1
num_sanity_val_steps: 0
log_every_n_steps: 10
enable_progress_bar: true
