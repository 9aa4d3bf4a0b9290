# The paper's order-agnostic recipe for CIFAR-10, with its augmentation.
task: ardm
data:
  source: cifar10
  root: datasets/cifar10
  download: true
  augment: [flip, rotate]
  validation_share: 0.02
  workers: 2
model:
  network: {name: unet, widths: [256], blocks: [32]}
  head: {name: softmax}
loss: {ce_weight: 1e-3}
optimizer: {name: adam, lr: 1e-4, clip_norm: 100}
schedule: {name: constant}
train:
  epochs: 3000
  batch_size: 128
  ema_decay: 0.9999
  eval_every: 5000
  eval_examples: 256
  sample_every: 20_000
  checkpoint_every: 5000
  best_metric: bpd
  cpu_alternative: configs/cifar10_small.yaml
evaluation: {passes: 4, extensive: true}
