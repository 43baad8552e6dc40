# For examples/train.py: two blocks as wide as those of Llama 3 8B, with as many weights in each.
model_dim: 4096
ffn_dim: 18432
n_head: 32
n_layer: 2
vocab_size: 8192 # the head has about the same share of the products as in Llama 3 8B
sequence_length: 8192
random_tokens: true

batch_size: 8
device_batch_size: 1
optimizer: adamw
lr: 0.0003
val_loss_every: 0
val_tokens: 8192
