accelerator: gpu
precision: bf16-mixed
