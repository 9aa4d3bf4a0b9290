# The paper's audio model with depth upscaling, shrunk to a CPU: short windows, a narrow network.
task: ardm
data:
  source: speech_commands
  root: datasets/speech_commands_v0.02
  download: true
  length: 500
model:
  network: {name: dilated_conv, width: 32, blocks: 6, dilation_cycle: 3}
  upscale: {branching: 4, parametrisation: direct}
optimizer: {name: adamw, lr: 5e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 5}
schedule: {name: cosine, warmup_steps: 50}
train:
  steps: 1500
  batch_size: 16
  ema_decay: 0.99
  eval_every: 1000
  eval_examples: 64
  checkpoint_every: 500
  best_metric: bpd
evaluation: {passes: 16}
