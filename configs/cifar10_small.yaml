# CIFAR-10 at a size for a CPU. data.root holds train.npz and test.npz, or the official files.
task: ardm
data:
  source: cifar10
  root: datasets/cifar10
  download: true
  augment: [flip, rotate]
model:
  network: {name: window, radius: 2, width: 128, depth: 3}
  head: {name: logistic, components: 3}
loss: {units: 128}
optimizer: {name: adamw, lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 10_000
  batch_size: 32
  ema_decay: 0.995
  eval_every: 2000
  eval_examples: 128
  checkpoint_every: 2000
  best_metric: bpd
  best_mode: min
