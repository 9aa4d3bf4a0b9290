# A classifier for your own pictures: data.root=FOLDER, with one subfolder per class.
task: classification
data: {source: pictures, balanced: true, augment: [jitter]}
images: {size: 32}
model: {widths: [16, 32, 64]}
optimizer: {name: adam, lr: 1e-3, weight_decay: 1e-3}
schedule: {name: cosine, final_lr: 1e-6}
train:
  steps: 2000
  batch_size: 100
  ema_decay: null
  eval_every: 200
  best_metric: source_accuracy
