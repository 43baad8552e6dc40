# tiny with a mixture of experts. Two of half the size make the same work per token.
model_dim: 64
n_layer: 3
n_head: 2
sequence_length: 64
init_scheme: zero_output
n_expert: 8
n_active_expert: 2
ffn_dim: 128

num_iterations: 400
batch_size: 16
device_batch_size: 24

optimizer: normuon
use_polar_express: true
scalar_opt: adamw
lr: 0.05
embedding_lr_scale: 2.5
head_lr_scale: 0.3
mu: 0.8
warmdown_ratio: 0.7

val_loss_every: 100
val_tokens: 1048576
val_sample_tokens: 6144
