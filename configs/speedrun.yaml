# The lowest loss in a few seconds, on a megabyte of text as bytes.
arch: orthic
model_dim: 64
n_layer: 2
n_head: 2
sequence_length: 1024
sliding_window: 64
ngram_order: 6
ngram_dropout: 0.2
conv_kernel_size: 4
init_scheme: zero_output

num_iterations: 700
batch_size: 2
device_batch_size: 2
precision: auto

optimizer: normuon
use_polar_express: true
scalar_opt: adamw
sparse_embeddings: true
lr: 0.025
embedding_lr_scale: 16
head_lr_scale: 0.5
mu: 0.85
weight_decay: 0.08
warmdown_ratio: 0.4
average_ratio: 0.2

val_loss_every: 100
val_tokens: 1048576
val_sample_tokens: 8192
keep_checkpoints: 0 # each would hold the whole table, and the run is short
