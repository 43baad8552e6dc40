# torchtitan's debug model of Llama 3.
arch: llama
model_dim: 256
n_layer: 6
n_head: 16
ffn_dim: 768
vocab_size: 2048
sequence_length: 2048
max_positions: 131072
rope_theta: 500000
rope_factor: 8
init_scheme: gpt2

num_iterations: 10
batch_size: 8
device_batch_size: 8

optimizer: adamw
lr: 8e-4
weight_decay: 0.1
max_grad_norm: 1
warmup_ratio: 0.2
warmdown_ratio: 0.8

val_loss_every: 0
val_tokens: 65536
