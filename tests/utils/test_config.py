from pathlib import Path

import pytest

from tasks.registry import load_config
from tests.support.processes import ROOT
from utils.config import to_yaml
from utils.errors import UserError

CONFIG = """\
# café
data: {source: arrays, root: ~/no}
model:
  network: {name: unet}
optimizer:
  lr: 1e-4
train:
  steps: 1e5
  checkpoint_every: 100_000
  batch_size: 010
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "c.yaml").write_text(CONFIG, encoding="utf-8")
    return tmp_path / "c.yaml"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_values_read_as_meant_however_the_file_is_saved(path, encoding, newline):
    path.write_bytes(CONFIG.replace("\n", newline).encode(encoding))
    config = load_config(path)
    assert config.optimizer.lr == 1e-4
    assert (config.train.steps, config.train.checkpoint_every) == (100_000, 100_000)
    assert config.train.batch_size == 10
    assert config.data.root == (str(Path.home() / "no"),)


def test_no_break_spaces_from_a_web_page_read_as_spaces(path):
    clean = load_config(path)
    path.write_text(CONFIG.replace("  ", "\xa0 ").replace(": ", ":\xa0"), encoding="utf-8")
    assert load_config(path) == clean


def test_overrides(path):
    overrides = [
        "train.epochs=2",
        "optimizer.betas=[0.5, 0.6]",
        "train.ema_decay=null",
        "data.root=/a: #1=2",
    ]
    config = load_config(path, overrides)
    assert (config.train.steps, config.train.epochs, config.train.ema_decay) == (None, 2, None)
    assert config.optimizer.betas == (0.5, 0.6)
    assert config.data.root == ("/a: #1=2",)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.step=3", "Unknown key train.step. Did you mean train.steps"),
        ("trian.steps=3", "Did you mean train"),
        ("model.network.width=8", "Did you mean model.network.widths"),
        ("model.network.name=unit", "model.network.name cannot be 'unit'. Did you mean unet"),
        ("train.steps=many", "train.steps cannot be 'many'"),
        ("train.steps=true", "train.steps cannot be"),
        ("train.steps=2.5", "train.steps cannot be"),
        ("train.batch_size=0", "train.batch_size cannot be"),
        ("optimizer.lr=nan", "optimizer.lr cannot be"),
        ("optimizer.betas=[0.9]", "optimizer.betas"),
        ("schedule.factors=constant * warmup", "unknown factor 'warmup'"),
        ("train=3", "train cannot be"),
        ("seed.x=1 seed.x.y=2", "seed"),
        ("task=adrm", "Did you mean ardm"),
        ("steps", "key.sub=value"),
    ],
)
def test_a_mistake_names_its_key_in_one_line(path, override, message):
    with pytest.raises(UserError, match=message) as caught:
        load_config(path, [override])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CONFIG + "train:\n  steps: 1\n", "line 11: train is given twice"),
        (CONFIG.replace("  lr", "\tlr"), "not tabs"),
        ("", "no `key: value` lines"),
        ("[" * 5000, "YAML"),
    ],
)
def test_a_broken_file_names_the_cause(path, text, message):
    path.write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_config(path)


def test_a_config_cannot_run_code(path, tmp_path):
    path.write_text(f"seed: !!python/object/apply:os.mkdir ['{tmp_path}/ran']")
    with pytest.raises(UserError):
        load_config(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("bundled", sorted(ROOT.glob("configs/*.yaml")), ids=lambda p: p.stem)
def test_bundled_configs_load_and_survive_being_saved(bundled, path):
    config = load_config(bundled)
    path.write_text(to_yaml(config))
    assert load_config(path) == config
