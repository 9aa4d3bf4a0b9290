# Adapts from your labelled pictures to your unlabelled ones: data.root=FOLDER, with one subfolder
# per class, and target.root=FOLDER, which may be flat. If colour says nothing about the class,
# set model.monochrome=true.
task: classification
data: {source: pictures, balanced: true, augment: [jitter]}
target: {source: pictures}
images: {size: 32}
model: {widths: [16, 32, 64]}
association: {delay: 600, growth: 600}
optimizer: {name: adam, lr: 1e-3, weight_decay: 1e-3}
schedule: {name: delayed_cosine, final_lr: 1e-6}
train:
  steps: 4000
  batch_size: 100
  ema_decay: null
  eval_every: 200
