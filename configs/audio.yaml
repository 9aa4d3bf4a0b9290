# Fine-tunes the shipped audio model on your own recordings, for compress.py: data.root=MY_FOLDER.
task: ardm
data:
  source: recordings
  length: 8000
  sample_rate: null
  channels: 2
  divide_common_factor: true
  validation_share: 0.1
model:
  network: {name: window, radius: 16, width: 64, depth: 2}
  head: {name: logistic, components: 3}
  order: left_to_right
loss: {units: 2048}
optimizer: {name: adamw, lr: 2e-3, betas: [0.9, 0.99], weight_decay: 0.02, clip_norm: 2.0}
schedule: {name: cosine, warmup_steps: 50}
train:
  init_checkpoint: shipped:audio-1
  steps: 1500
  batch_size: 4
  ema_decay: 0.99
  eval_every: 500
  eval_examples: 64
  best_metric: bpd
