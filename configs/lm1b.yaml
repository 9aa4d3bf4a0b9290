# Flax's recipe for the One Billion Word benchmark. Unpack that (statmt.org/lm-benchmark) in data.root.
task: language
data: {source: lm1b, root: datasets/lm1b, length: 128, eval_length: 512, long_texts: drop, workers: 2}
tokenizer: {size: 30_000, lossless: false}
model: {width: 512, layers: 6, heads: 8, mlp: 2048, dropout: 0.1}
optimizer: {name: adamw, lr: 0.0016, betas: [0.9, 0.98], eps: 1e-9, weight_decay: 0.1}
schedule:
  name: factors
  factors: constant * linear_warmup * rsqrt_normalized_decay
  warmup_steps: 1000
train:
  steps: 500_000
  batch_size: 256
  ema_decay: null
  log_every: 1000
  eval_every: 1000
  eval_examples: 64_000
  sample_every: 1000
  checkpoint_every: 10_000
  cpu_alternative: configs/lm_small.yaml
evaluation: {batch_size: 32}
