# Long Range Arena's Transformer on ListOps. It generates the 100,000 expressions itself, unless
# data.root names a folder with basic_train.tsv, basic_val.tsv and basic_test.tsv.
task: listops
data: {length: 2000}
model: {width: 512, layers: 4, heads: 8, mlp: 1024, pooling: first}
optimizer: {name: adamw, lr: 0.05, betas: [0.9, 0.98], eps: 1e-9, weight_decay: 0.1}
schedule: {name: factors, factors: constant * linear_warmup * rsqrt_decay, warmup_steps: 1000}
train:
  steps: 5000
  batch_size: 32
  ema_decay: null
  eval_every: 500
  eval_examples: 2000
  best_metric: accuracy
  cpu_alternative: configs/listops_small.yaml
