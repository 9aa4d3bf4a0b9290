# The control for mnist_to_svhn.yaml: SVHN is evaluated, but never trained on.
# data.root holds mnist.npz and svhn.npz, or the official files, which it fetches.
task: classification
data: {source: mnist, root: datasets/digits, download: true, balanced: true, augment: [jitter]}
target: {source: svhn, download: true}
images: {size: 32, colourise: true}
model: {widths: [16, 32, 64], monochrome: true}
optimizer: {name: adam, lr: 1e-3, weight_decay: 1e-3}
schedule: {name: cosine, final_lr: 1e-6}
train:
  steps: 1000
  batch_size: 100
  ema_decay: null
  log_every: 1
  eval_every: epoch
