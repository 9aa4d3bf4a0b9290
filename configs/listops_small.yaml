# ListOps at a size for a CPU: generated expressions of 21 to 63 tokens, and a small Transformer.
task: listops
data:
  length: 64
  generate: {min_length: 20, max_length: 64, train: 200_000}
model: {width: 64, layers: 3, heads: 4, mlp: 128, positions: rotary, dropout: 0, pooling: first}
optimizer: {name: adamw, lr: 3e-3, betas: [0.9, 0.98], weight_decay: 0.01, clip_norm: 1}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 3000
  batch_size: 64
  ema_decay: 0.99
  eval_every: 500
  eval_examples: 1000
  best_metric: accuracy
