"""Two small domains of three classes: a bar that lies, stands, or both."""

import numpy as np
from PIL import Image

CONFIG = """\
task: classification
device: cpu
precision: float32
data: {{source: arrays, root: {folder}/source.npz, balanced: true}}
target: {{source: arrays, root: {folder}/target.npz}}
images: {{size: 8, colourise: true}}
model: {{widths: [8], embedding: 8, monochrome: true}}
association: {{delay: 2, growth: 4}}
optimizer: {{name: adam, lr: 1e-2}}
schedule: {{name: delayed_cosine}}
train: {{steps: 12, batch_size: 10, ema_decay: null, log_every: 1, eval_every: epoch,
        checkpoint_every: 6}}
"""


def bars(count, channels, seed=0):
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    images = rng.integers(40, size=(count, 8, 8, channels), dtype=np.uint8)
    images[labels != 1, 3:5], images[labels != 0, :, 3:5] = 255, 255
    return images, labels


def write_domains(folder):
    for name, count, channels in (("source", 60, 3), ("target", 90, 1)):
        (images, labels), test = bars(count, channels), bars(12, channels, seed=1)
        np.savez(folder / name, train_x=images, train_y=labels, test_x=test[0], test_y=test[1])
    (folder / "bars.yaml").write_text(CONFIG.format(folder=folder))
    return folder / "bars.yaml"


def write_pictures(folder, classes, count=30):
    """With empty names for classes, a flat folder."""
    for number, (image, label) in enumerate(zip(*bars(count, 3), strict=True)):
        (folder / classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / classes[label] / f"={number} é.png")
    return folder
