# A language model on any text file or folder, at a size for a CPU: data.root=PATH.
task: language
data: {source: texts, length: 256, context: continuous}
tokenizer: {size: 2048, coverage: 0.9995}
model:
  width: 128
  layers: 4
  heads: 2
  mlp: 384
  positions: rotary
  dropout: 0
  logits_via_embedding: true
optimizer: {name: adamw, lr: 5e-3, betas: [0.9, 0.98], weight_decay: 0.2, clip_norm: 1}
schedule: {name: cosine, warmup_steps: 100}
train:
  steps: 3000
  batch_size: 8
  ema_decay: 0.995
  eval_every: 500
  sample_every: 1000
  checkpoint_every: 500
  best_metric: bits_per_byte
sampling: {prompts: ["I love to ", "The city of"], max_tokens: 100}
