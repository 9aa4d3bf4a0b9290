"""A small generated corpus, and a language model for it."""

import numpy as np

WORDS = "the a cat dog sat ran on under mat tree and then I love to see café".split()  # noqa: SIM905
CONFIG = """\
task: language
device: cpu
precision: float32
data: {{root: {root}, length: 32}}
tokenizer: {{size: 290}}
model: {{width: 16, layers: 1, heads: 2, mlp: 16}}
optimizer: {{lr: 1e-2}}
train: {{steps: 8, batch_size: 4, eval_every: 4, log_every: 2, sample_every: 8}}
sampling: {{max_tokens: 20}}
"""


def prose(lines=120, seed=0):
    """Some lines are blank, and some far longer than a row."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 3, 6, 9, 70], lines)
    return "".join(" ".join(rng.choice(WORDS, size)) + "\n" for size in sizes)


def write_corpus(folder):
    (folder / "text.txt").write_text(prose())
    (folder / "lm.yaml").write_text(CONFIG.format(root=folder / "text.txt"))
    return folder / "lm.yaml"
