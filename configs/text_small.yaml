# An ARDM on the bytes of any text file or folder, at a size for a CPU: data.root=FILE.
task: ardm
data: {source: texts, length: 128}
model:
  network: {name: transformer, width: 128, layers: 3, heads: 2, mlp: 512, positions: rotary, neighbours: 3}
optimizer: {name: adamw, lr: 3e-3, betas: [0.9, 0.99], weight_decay: 0.02, clip_norm: 1}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 2500
  batch_size: 32
  ema_decay: 0.99
  eval_every: 1000
  checkpoint_every: 1000
  best_metric: bpd
