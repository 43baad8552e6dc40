# About an hour on two cores, for 200 MB of text or more, with a tokenizer of some thousand tokens.
arch: orthic
model_dim: 256
n_layer: 4
n_head: 4
sequence_length: 512
sliding_window: 128
window_pattern: SSSL
ngram_order: 3
value_embeddings: true
conv_kernel_size: 4
init_scheme: zero_output

num_iterations: 5000
batch_size: 16
device_batch_size: 4
precision: auto

optimizer: normuon
use_polar_express: true
scalar_opt: adamw
sparse_embeddings: true
sparse_epsilon: 5e-5
lr: 0.02
embedding_lr_scale: 150
head_lr_scale: 0.25
mu: 0.9
weight_decay: 0.05
warmdown_ratio: 0.4
average_ratio: 0.15

val_loss_every: 500
val_tokens: 1048576
val_sample_tokens: 65536
