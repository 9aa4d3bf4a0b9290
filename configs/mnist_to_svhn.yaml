# Labelled MNIST, adapting to unlabelled SVHN, at a size for a CPU.
# data.root holds mnist.npz and svhn.npz, or the official files, which it fetches.
task: classification
data: {source: mnist, root: datasets/digits, download: true, balanced: true, augment: [jitter]}
target: {source: svhn, download: true}
images: {size: 32, colourise: true}
model: {widths: [16, 32, 64], monochrome: true}
association: {delay: 200, growth: 200}
optimizer: {name: adam, lr: 1e-3, weight_decay: 1e-3}
schedule: {name: delayed_cosine, final_lr: 1e-6}
train:
  steps: 1000
  batch_size: 100
  ema_decay: null
  log_every: 1
  eval_every: epoch
