# The shipped model audio-1. docs/compression.md names its data and says how to freeze it.
task: ardm
data:
  source: recordings
  length: 6000
  sample_rate: null
  channels: 2
  divide_common_factor: true
  label_by: root
  balanced: true
  augment: [loudness, gaps]
model:
  network: {name: window, radius: 16, width: 64, depth: 2}
  head: {name: logistic, components: 3}
  order: left_to_right
loss: {units: 1536}
optimizer: {name: adamw, lr: 6e-3, betas: [0.9, 0.99], weight_decay: 0.02, clip_norm: 2.0}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 3000
  batch_size: 6
  ema_decay: 0.99
  eval_every: 1000
  eval_examples: 64
  checkpoint_every: 1000
