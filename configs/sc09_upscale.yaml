# The paper's recipe with depth upscaling for SC09, the spoken digits of Speech Commands v0.02.
task: ardm
data:
  source: speech_commands
  root: datasets/speech_commands_v0.02
  download: true
  length: 16000
  sample_rate: 16000
  workers: 2
model:
  network: {name: dilated_conv, width: 256, blocks: 36, dilation_cycle: 12}
  upscale: {branching: 4, parametrisation: direct}
loss: {ce_weight: 1e-4}
optimizer: {name: adam, lr: 1e-4, clip_norm: 1000}
schedule: {name: constant, warmup_steps: 15_000}
train:
  steps: 1_000_000
  batch_size: 256
  ema_decay: 0.995
  eval_every: 10_000
  eval_examples: 64
  sample_every: 50_000
  checkpoint_every: 5000
  best_metric: bpd
  cpu_alternative: configs/sc09_small.yaml
evaluation: {passes: 32, samples: 32}
