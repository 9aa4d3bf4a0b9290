# An ARDM on integer arrays of any shape, one example per row: data.root=FILE.npy or FILE.npz.
# The transformer suits up to about a thousand positions; for more, choose unet or dilated_conv.
task: ardm
data: {source: arrays}
model:
  network: {name: transformer, width: 64, layers: 2, heads: 2, mlp: 256, neighbours: 2}
optimizer: {name: adamw, lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.01, clip_norm: 1.0}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 2000
  batch_size: 32
  ema_decay: 0.99
  eval_every: 500
  checkpoint_every: 500
  best_metric: bpd
