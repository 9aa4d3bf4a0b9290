# The shipped model photo-fast-1. docs/compression.md names its data and says how to freeze it.
task: ardm
data:
  source: pictures
  size: 48
  fit: crop
  group: '^clic-[0-9a-f]+'  # Crops of one photograph stay in one split.
  validation_share: 0.1
  test_share: 0
  augment: [flip, rotate, camera]
model:
  network: {name: window, radius: 2, width: 32, depth: 2}
  head: {name: logistic, components: 3}
  order: left_to_right
loss: {units: 128}
optimizer: {name: adamw, lr: 4e-3, betas: [0.9, 0.99], weight_decay: 0.02, clip_norm: 2.0}
schedule: {name: cosine, warmup_steps: 200}
train:
  steps: 6000
  batch_size: 32
  ema_decay: 0.995
  log_every: 200
  eval_every: 4000
  eval_examples: 256
  checkpoint_every: 4000
