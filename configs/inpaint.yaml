# Learns a photograph's own textures in a minute or two, to fill scratches and small gaps in it:
# data.root=PICTURE, or a folder of pictures like it. Inpaint with --confident-first --spread 0.5.
task: ardm
data: {source: pictures, size: 48, fit: crop, augment: [flip], test_share: 0.05}
model:
  network: {name: kriging, neighbours: 16, width: 64}
  head: {name: coupled_rgb, components: 2}
loss: {units: 48}
optimizer: {name: adamw, lr: 6e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 30}
train:
  steps: 1000
  batch_size: 24
  ema_decay: 0.98
  eval_every: 500
  eval_examples: 32
evaluation: {passes: 16, units: 16}
