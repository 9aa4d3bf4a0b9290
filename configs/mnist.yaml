# MNIST at a size for a CPU. data.root holds mnist.npz, or the official files, which it fetches.
task: ardm
data:
  source: mnist
  root: datasets/mnist
  download: true
  validation_share: 0.025
model:
  network: {name: unet, widths: [16, 32, 64], blocks: [0, 1, 1], output_kernel: 1}
  head: {name: softmax}
loss: {units: 192, ce_weight: 1.0}
optimizer: {name: adamw, lr: 4e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 8000
  batch_size: 32
  ema_decay: 0.998
  eval_every: 2000
  sample_every: 4000
  checkpoint_every: 2000
  best_metric: bpd
