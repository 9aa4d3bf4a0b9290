# The paper's recipe for text8. Put text8 or text8.zip (mattmahoney.net/dc) in data.root.
task: ardm
data:
  source: texts
  root: datasets/text8
  alphabet: text8
  length: 250
  held_out: 5_000_000
model:
  network: {name: transformer, width: 768, layers: 12, heads: 12, mlp: 3072}
loss: {ce_weight: 1e-4}
optimizer: {name: adamw, lr: 5e-4, betas: [0.9, 0.99], weight_decay: 1e-3, clip_norm: 0.25}
schedule: {name: constant, warmup_steps: 5000}
train:
  steps: 3_000_000
  batch_size: 512
  ema_decay: 0.995
  eval_every: 10_000
  eval_examples: 1024
  sample_every: 50_000
  checkpoint_every: 5000
  best_metric: bpd
  cpu_alternative: configs/text_small.yaml
evaluation: {passes: 1, extensive: true}
