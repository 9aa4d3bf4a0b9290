# The Free Spoken Digit Dataset, a folder of <digit>_<speaker>_<index>.wav: data.root=FOLDER.
task: ardm
data:
  source: recordings
  length: 4000
  sample_rate: 8000
  balanced: true
model:
  network: {name: dilated_conv, width: 32, blocks: 8, dilation_cycle: 4, anchored: true}
  head: {name: logistic, components: 3}
optimizer: {name: adamw, lr: 5e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 5}
schedule: {name: cosine, warmup_steps: 50}
train:
  steps: 1500
  batch_size: 8
  ema_decay: 0.99
  eval_every: 500
  eval_examples: 64
  checkpoint_every: 500
  best_metric: bpd
