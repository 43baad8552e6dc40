# The defaults for conversations. The model of --init gives the sizes.
sequence_length: 2048

num_iterations: 200  # but at least one pass over the data, and at most three
batch_size: 8
device_batch_size: 64
precision: auto

lora_rank: 16

optimizer: adamw
scalar_opt: adamw
lr: 2e-3  # less for a model wider than 768, and for lora_rank 0
weight_decay: 0
max_grad_norm: 1
warmup_ratio: 0.05
warmdown_ratio: 0.7

log_every: 5
val_loss_every: 100
val_tokens: 65536
val_sample_tokens: 4096
checkpoint_minutes: 5
keep_checkpoints: 1
