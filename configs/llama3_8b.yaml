# Llama 3.1 8B, with torchtitan's recipe for one rank.
arch: llama
model_dim: 4096
n_layer: 32
n_head: 32
n_kv_head: 8
ffn_dim: 14336
vocab_size: 128256
sequence_length: 8192
max_positions: 131072
rope_theta: 500000
rope_factor: 8
init_scheme: gpt2

num_iterations: 1000
batch_size: 1
device_batch_size: 1

optimizer: adamw
lr: 3e-4
weight_decay: 0.1
max_grad_norm: 1
warmup_ratio: 0.2
warmdown_ratio: 0.8

val_loss_every: 0
val_tokens: 65536
