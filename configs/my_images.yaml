# An ARDM on a folder of your own pictures, for sampling and inpainting: data.root=MY_FOLDER.
# Pictures are resized to 32x32; data.fit=crop trains on crops at their own scale instead.
task: ardm
data:
  source: pictures
  size: 32
  fit: resize
  augment: [flip]
model:
  network: {name: unet, widths: [32, 48, 64], blocks: [0, 0, 1], output_kernel: 1}
  head: {name: coupled_rgb, components: 3}
loss: {units: 384}
optimizer: {name: adamw, lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 2500
  batch_size: 16
  ema_decay: 0.99
  eval_every: 500
  eval_examples: 128
  sample_every: 1000
  checkpoint_every: 500
  best_metric: bpd
