import os

# The suite runs two workers, and starts more processes of its own.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import shutil

import numpy as np
import pytest
from hypothesis import settings

from tests.support.inputs import blobs
from tests.support.processes import ROOT, call

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

TINY = """\
data: {{source: arrays, root: {root}}}
model:
  network: {{name: unet, widths: [8, 16], blocks: [0, 0], output_kernel: 1, dropout: 0.1}}
optimizer: {{lr: 1e-2, clip_norm: 1}}
schedule: {{name: cosine, warmup_steps: 2}}
precision: float32
device: cpu
train: {{steps: 30, batch_size: 8, eval_every: 10, log_every: 4, checkpoint_every: 10,
        ema_decay: 0.9}}
evaluation: {{passes: 2, samples: 2}}
"""


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    """An ARDM on 8x8 grey images that trains in a second."""
    folder = tmp_path_factory.mktemp("tiny")
    np.savez(folder / "blobs.npz", images=blobs(60), labels=np.arange(60) % 3)
    (folder / "tiny.yaml").write_text(TINY.format(root=folder / "blobs.npz"))
    return folder / "tiny.yaml"


@pytest.fixture(scope="session")
def trained(tiny_config):
    call("train", "--config", tiny_config, "--workdir", tiny_config.parent / "run")
    return tiny_config.parent / "run"


@pytest.fixture
def run(trained, tmp_path):
    """A finished run that the test may change. It has been moved, as run folders may be."""
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
