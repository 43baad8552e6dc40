# The figures of nanoGPT's recipe for a CPU, on Orthic's GPT-2.
arch: gpt2
init_scheme: gpt2
model_dim: 128
n_layer: 4
n_head: 4
sequence_length: 64

num_iterations: 2000
batch_size: 12

optimizer: adamw
lr: 0.001
beta2: 0.99
weight_decay: 0.1
max_grad_norm: 1
scheduler:
  name: cosine_with_warmup
  t_warmup: 100ba
  alpha_f: 0.1

val_loss_every: 0
val_tokens: 1048576
