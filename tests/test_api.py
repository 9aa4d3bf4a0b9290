import json

import numpy as np
import pytest
import torch

import ardm
from models.networks.settings import NETWORKS
from tests.support.archives import methods
from tests.support.inputs import blobs, photo, sound
from tests.support.processes import ROOT, call, script
from tests.support.runs import rows, train


@pytest.mark.parametrize(
    ("array", "by_model"),
    [
        (photo(40, 50), True),
        (photo(40, 50, 1, 16)[..., 0].T, True),
        (sound(3000, 2).astype(np.int16), True),
        (np.linspace(0, 1, 99), False),
        (np.zeros((0, 3), np.uint8), False),
        (np.array(7), False),
    ],
)
def test_an_array_comes_back_with_its_shape_and_type(array, by_model):
    archive = ardm.compress(array)
    np.testing.assert_array_equal(ardm.decompress(archive), array, strict=True)
    assert (methods(archive) == {"MODEL"}) == by_model


def test_a_loaded_run(run):
    model, examples = ardm.load(run), blobs(6, seed=9)
    assert model.sample(3, budget=4).shape == (3, 8, 8, 1)
    assert np.array_equal(model.sample(3, budget=4)[:1], model.sample(1, budget=4))
    mask = np.tri(8, dtype=bool)
    assert np.array_equal(model.inpaint(examples[0], mask)[~mask], examples[0][~mask])
    assert model.bpd(examples) < 0.5 * model.bpd(examples ^ 77)
    assert ardm.load(run, checkpoint=0).bpd(examples[0], budget=3, passes=3) == pytest.approx(8)
    assert np.array_equal(model.decompress(model.compress(examples, budget=3)), examples)
    for mistake in (
        lambda: model.bpd(np.zeros((2, 9, 9), int)),
        lambda: model.bpd(examples.astype(int) + 1),
        lambda: model.inpaint(examples[0], mask[1:]),
        lambda: model.sample(budget=0),
        lambda: ardm.compress("text"),
    ):
        with pytest.raises(ardm.UserError):
            mistake()


def test_the_plugin_in_the_docs_trains_and_is_needed_again(tmp_path):
    page = (ROOT / "docs/api.md").read_text()
    (tmp_path / "mine.py").write_text(page.split("```python\n# mine.py\n")[1].split("```")[0])
    plugin = ("--plugin", tmp_path / "mine.py", "--workdir", tmp_path / "run")
    options = ("data={source: ramps}", "model.network={name: mlp, width: 16}", "train.steps=3")
    options += ("loss.name=early_steps",)
    script("train", "--config", ROOT / "configs/arrays.yaml", *plugin, *options)
    row = rows(tmp_path / "run")[0]  # The mean of 1 - time is about a half.
    assert float(row["loss"]) == pytest.approx(float(row["bpd"]) / 2, rel=0.15)
    assert json.loads(script("compress", *plugin, "--limit", 2, "--json").stdout)["verified"]
    assert "--plugin" in call("sample", "--workdir", tmp_path / "run", status=2).stderr


@pytest.mark.parametrize(
    ("mistake", "message"), [("axes", "returned the shape"), ("type", "cannot run in float64")]
)
def test_a_networks_usual_mistakes_are_named(mistake, message, tiny_config, tmp_path, monkeypatch):
    monkeypatch.setitem(NETWORKS, "mine", None)  # Undone afterwards.

    class Mine(torch.nn.Linear):
        def __init__(self, ports):
            super().__init__(1, ports.outputs)

        def forward(self, x, mask, time, at):
            outputs = super().forward(mask.flatten(1, 2).float())
            outputs = outputs if at is None else outputs.take_along_dim(at[..., None], dim=1)
            return outputs.mT if mistake == "axes" else outputs

    for _ in range(2):  # As in a notebook.
        ardm.register_network("mine")(Mine)
    with pytest.raises(ardm.UserError, match="already called"):
        ardm.register_network("unet")(Mine)

    def use():
        train(tmp_path, "model.network={name: mine}", "train.steps=1", config=tiny_config)
        ardm.load(tmp_path).compress(blobs(2), budget=2)

    with pytest.raises(ardm.UserError, match=message):
        use()
