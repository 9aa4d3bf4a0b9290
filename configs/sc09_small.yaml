# SC09 at a size for a CPU, in quarter-second windows. data.root may list more folders of speech.
task: ardm
data:
  source: speech_commands
  root: datasets/speech_commands_v0.02
  download: true
  length: 4000
  sample_rate: null
  label_by: root
  balanced: true
model:
  network: {name: kriging, neighbours: 20, width: 128}
  head: {name: logistic, components: 3}
loss: {units: 64}
optimizer: {name: adamw, lr: 4e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 50}
train:
  steps: 3000
  batch_size: 32
  ema_decay: 0.99
  eval_every: 1000
  eval_examples: 128
  checkpoint_every: 1000
  best_metric: bpd
evaluation: {passes: 16, units: 32}
