# Fine-tunes the shipped photo model on your own pictures, for compress.py: data.root=MY_FOLDER.
task: ardm
data:
  source: pictures
  size: 64
  fit: crop
  validation_share: 0.1
  test_share: 0.1
model:
  network: {name: window, radius: 3, width: 64, depth: 2}
  head: {name: logistic, components: 3}
  order: left_to_right
loss: {units: 192}
optimizer: {name: adamw, lr: 2e-3, betas: [0.9, 0.99], weight_decay: 0.02, clip_norm: 2.0}
schedule: {name: cosine, warmup_steps: 50}
train:
  init_checkpoint: shipped:photo-default-1
  steps: 4000
  batch_size: 32
  ema_decay: 0.995
  eval_every: 1000
  eval_examples: 128
  best_metric: bpd
