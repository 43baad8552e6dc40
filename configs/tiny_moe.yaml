# tiny with a mixture of experts. Two of half the size make the same work per token.
model_dim: 64
n_layer: 4
n_head: 2
sequence_length: 64
init_scheme: zero_output
n_expert: 8
n_active_expert: 2
ffn_dim: 128

num_iterations: 300
batch_size: 24
device_batch_size: 24

optimizer: muon
scalar_opt: adamw
lr: 0.04
embedding_lr_scale: 5
head_lr_scale: 0.3
mu: 0.85
warmdown_ratio: 0.5

val_loss_every: 100
val_tokens: 1048576
val_sample_tokens: 6144
