task: toy
device: cpu
precision: float32
optimizer: {lr: 1e-2}
train: {steps: 10, batch_size: 8, eval_every: 4, log_every: 1, checkpoint_every: 5, ema_decay: 0.9}
