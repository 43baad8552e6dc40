# microsoft/dion's 160M model with normuon. It expects the FineWeb shards as its data.
model_dim: 768
n_layer: 12
n_head: 6
sequence_length: 1024
vocab_size: 50304

num_iterations: 3000
batch_size: 1024
device_batch_size: 32 # needs about 14 GiB; lower it to need less
warmup_ratio: 0.0
warmdown_ratio: 0.2

val_loss_every: 125
val_tokens: 10485760

optimizer: normuon
scalar_opt: adamw
lr: 0.02
mu: 0.95
weight_decay: 0.01
adjust_lr: spectral_norm
