# The defaults with --init. The model gives the sizes; a shorter model or less data shortens the run.
sequence_length: 512

num_iterations: 200
batch_size: 4
device_batch_size: 4

optimizer: adamw
scalar_opt: adamw
lr: 1e-4
max_grad_norm: 1
warmup_ratio: 0.05
warmdown_ratio: 0.5

log_every: 5
val_loss_every: 50
val_tokens: 8192
checkpoint_minutes: 15
keep_checkpoints: 1
