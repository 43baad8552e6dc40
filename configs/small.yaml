# About fifteen minutes on two cores.
model_dim: 192
n_layer: 5
n_head: 3
sequence_length: 256
init_scheme: zero_output

num_iterations: 1900
batch_size: 16
device_batch_size: 8

optimizer: muon
scalar_opt: adamw
lr: 0.02
embedding_lr_scale: 5
head_lr_scale: 0.2
mu: 0.9
weight_decay: 0.25 # a megabyte of text is seen several times
warmdown_ratio: 0.5

val_loss_every: 100
val_tokens: 1048576
val_sample_tokens: 32768
