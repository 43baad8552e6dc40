# The default: a useful model of a megabyte of text in seconds.
model_dim: 128
n_layer: 4
n_head: 4
sequence_length: 64
batch_size: 12
device_batch_size: 12
num_iterations: 400
val_loss_every: 100
val_tokens: 1048576
val_sample_tokens: 4096
