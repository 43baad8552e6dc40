# The lowest loss in the fewest seconds: one pass over a text, as bytes.
arch: orthic
model_dim: 64
n_layer: 1
n_head: 2
sequence_length: 1024
sliding_window: 64
ngram_order: 7 # 3 is better with a tokenizer
value_embeddings: true
conv_kernel_size: 4
init_scheme: zero_output

epochs: 1 # in a second pass, the n-grams would memorize the text
batch_size: 2
precision: auto

optimizer: normuon
use_polar_express: true
scalar_opt: adamw
sparse_embeddings: true
sparse_epsilon: 2e-4
lr: 0.025
embedding_lr_scale: 24
head_lr_scale: 0.5
mu: 0.85
warmdown_ratio: 0.3
average_ratio: 0.5

val_loss_every: 200
val_tokens: 1048576
val_sample_tokens: 32768
keep_checkpoints: 0 # each would hold the whole table, and the run is short
