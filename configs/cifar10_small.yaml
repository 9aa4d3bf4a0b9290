# CIFAR-10 at a size for a CPU. data.root holds train.npz and test.npz, or the official files.
task: ardm
data:
  source: cifar10
  root: datasets/cifar10
  download: true
  augment: [flip, rotate]
model:
  network: {name: kriging, neighbours: 12, width: 128}
  head: {name: coupled_rgb, components: 3}
loss: {units: 48}
optimizer: {name: adamw, lr: 4e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 50}
train:
  steps: 4000
  batch_size: 48
  ema_decay: 0.995
  eval_every: 1000
  eval_examples: 256
  checkpoint_every: 1000
  best_metric: bpd
evaluation: {passes: 16, units: 16}
