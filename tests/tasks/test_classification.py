import bz2
import csv
import json
import math

import numpy as np
import pytest
import torch
from PIL import Image

from data.domains import Domain
from data.vision import SvhnConfig, UspsConfig
from tasks.classification.batches import main_rows
from tasks.classification.predictions import Predictions, ensemble
from tasks.registry import build_task, load_config
from tests.support.processes import ROOT, call, script, torchrun
from tests.support.runs import assert_same_run, newest, rows, train
from tests.support.shapes import bars, write_domains, write_pictures

PICTURES = ("images.size=8", "model.widths=[8]", "train.batch_size=12")


@pytest.fixture
def config(tmp_path):
    return write_domains(tmp_path)


def same_weights(one, other):
    first, second = newest(one)["model"], newest(other)["model"]
    return all(first[name].equal(second[name]) for name in first)


def test_every_step_is_logged_and_both_domains_are_evaluated_every_epoch(config, tmp_path):
    history = train(tmp_path / "a", config=config).state.history
    for role in ("source", "target"):  # 57 source images make five batches.
        assert [step for step, _ in history.get("eval", f"metrics/{role}_loss")] == [5, 10, 12]
    assert [float(row["epoch"]) for row in rows(tmp_path / "a")] == [0] * 5 + [1] * 5 + [2] * 2
    first = rows(tmp_path / "a")[0]
    assert first["loss"] == first["cross_entropy"]
    assert float(first["walker"]) > 0 < float(first["visit"])
    # Evaluation must leave BatchNorm training.
    assert newest(tmp_path / "a")["model"]["embedder.1.num_batches_tracked"] == 12
    train(tmp_path / "b", config=config, until=7)
    train(tmp_path / "b", config=config)
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_training_never_reads_target_labels_and_source_only_never_reads_the_target(
    config, tmp_path
):
    for name in "ab":
        train(tmp_path / name, config=config)
        target = dict(np.load(tmp_path / "target.npz"))
        np.savez(tmp_path / "target.npz", **target | {"train_y": np.roll(target["train_y"], 1)})
    assert same_weights(tmp_path / "a", tmp_path / "b")
    train(tmp_path / "c", "association=null", config=config)
    train(tmp_path / "d", "association=null", "target=null", config=config)
    assert same_weights(tmp_path / "c", tmp_path / "d")
    assert not same_weights(tmp_path / "a", tmp_path / "c")


def test_the_extra_stream_has_its_share_in_every_part_of_a_batch(config, tmp_path):
    assert [main_rows(size, 0.3) for size in (10, 2)] == [3, 1]
    np.savez(tmp_path / "extra.npz", x=np.full((20, 8, 8, 3), 255, np.uint8), y=np.ones(20, int))
    extra = f"extra={{source: arrays, root: {tmp_path}/extra.npz}}"
    batches = build_task(load_config(config, [extra])).batches()
    whole = batches(4, range(10))
    is_extra = whole["x"].flatten(1).amin(dim=1) == 1
    assert (is_extra[:5].sum(), is_extra[5:].sum()) == (4, 3)
    assert whole["smoothing"].tolist() == pytest.approx((0.1 * is_extra).tolist())
    singles = [batches(4, range(p, p + 1)) for p in range(10)]
    torch.testing.assert_close(whole, {k: torch.cat([b[k] for b in singles]) for k in whole})


def test_grey_images_get_two_colours_that_repeat_in_evaluation(config):
    task = build_task(load_config(config))
    target = task.domains["target"]
    first, again, other = (task.images(target, "test", [3, 4], draw) for draw in (0, 0, 1))
    assert first.equal(again)
    assert not first.equal(other)
    grey = target.splits["test"].read(3).ravel() / 255
    colours, residual, *_ = np.linalg.lstsq(np.c_[1 - grey, grey], first[0].flatten(1).T.numpy())
    assert residual.max() < 1e-9
    assert 0 <= colours.min() < colours.max() <= 1


def predictions(logits, labels, indices=None):
    indices, logits = torch.tensor(indices or range(len(labels))), torch.tensor(logits)
    names = [f"file {index}" for index in indices]
    return Predictions("source", indices, torch.tensor(labels), logits, logits, names)


def test_an_ensemble_averages_probabilities():
    passes = [predictions([[math.log(p), math.log(1 - p)]], [1]) for p in (0.99, 0.2, 0.2)]
    assert ensemble(passes).logits.exp()[0].tolist() == pytest.approx(
        [0.463333, 0.536667], abs=1e-5
    )
    assert ensemble(passes).figures()["accuracy"] == 1
    assert ensemble(passes[:1]) is passes[0]
    with pytest.raises(ValueError, match="same examples"):
        ensemble([passes[0], predictions([[0.0, 0.0]], [0])])


def test_top_k_and_the_order_of_saved_rows(tmp_path):
    found = predictions([[3.0, 2, 1], [1, 3, 2], [0, 0, 0]], [0, 2, 2], indices=[2, 0, 1])
    top = [found.figures()[f"top_{k}_accuracy"] for k in (1, 2, 3, 5)]
    assert top == pytest.approx([1 / 3, 2 / 3, 1, 1])
    arrays, table = found.save(tmp_path / "test", ["a", "@b", "c"])
    saved = np.load(arrays)
    assert [saved[k].tolist() for k in ("indices", "labels", "predictions")] == [
        [0, 1, 2], [2, 2, 0], [1, 0, 0]
    ]  # fmt: skip
    assert table.read_text("utf-8-sig").splitlines()[1] == "0,file 0,c,'@b,0.6652"


def test_two_processes_train_and_evaluate_reports_the_target(config, tmp_path):
    run = ("--workdir", tmp_path / "run")
    said = script("train", "--config", config, *run, "train.batch_size=20", launcher=torchrun())
    assert "within each process's micro-batch of 10 source" in said.stderr
    result = script("evaluate", *run, "--json", "--passes", 2, "--ensemble", 6)
    report = json.loads(result.stdout)
    assert result.stderr.count("pass 2: accuracy") == 4
    (folder,) = tmp_path.glob("run/predictions/step_12_*")
    assert ":" not in folder.name
    saved = np.load(folder / "target_test.npz")
    assert report["accuracy"] == np.mean(saved["labels"] == saved["predictions"])
    assert (report["examples"], report["source_accuracy"]) == (12, 1)
    assert len(list(tmp_path.glob("run/samples/*/test-*.png"))) == 2
    for command, option in (("evaluate", "--budget"), ("sample", "--num"), ("compress", "--limit")):
        assert "classification" in call(command, *run, option, 2, status=2).stderr


def test_a_users_folders_with_an_empty_class_and_a_flat_target(tmp_path):
    source = write_pictures(tmp_path / "source", ["lying", "standing", "$cross^"])
    (source / "ring").mkdir()
    target = write_pictures(tmp_path / "target", [""] * 3, count=9)
    options = (f"data.root={source}", f"target.root={target}", *PICTURES)
    options += (
        "association.delay=5",
        "train.steps=60",
        "optimizer.lr=1e-2",
        "train.sample_every=60",
    )
    run = ("--workdir", tmp_path / "run")
    said = call("train", "--config", ROOT / "configs/my_domains.yaml", *run, *options).stderr
    assert "no training images: ring" in said
    assert "only 9, so it repeats" in said
    assert "accuracy" not in json.loads(call("evaluate", *run, "--json").stdout)
    call("evaluate", *run, "--data", target, "--predictions", tmp_path / "out")
    for pattern in ("run/predictions/*/target_test.csv", "out/*/new_all.csv"):
        with next(tmp_path.glob(pattern)).open(encoding="utf-8-sig") as file:
            found = {row["file"]: row["prediction"] for row in csv.DictReader(file)}
        assert found == {f"'={n} é.png": ["lying", "standing", "$cross^"][n % 3] for n in range(9)}


def test_without_a_predictions_folder_none_are_written(config, tmp_path):
    train(tmp_path / "run", "evaluation.predictions=null", "target=null", "association=null",
          config=config)  # fmt: skip
    call("evaluate", "--workdir", tmp_path / "run", "--limit", 3)
    assert not list(tmp_path.glob("run/**/step_*"))


def test_classes_are_matched_by_name(tmp_path):
    source = write_pictures(tmp_path / "source", ["a", "bird", "caf\xe9"])
    target = write_pictures(tmp_path / "target", ["bird", "bird", "cafe\u0301"])
    options = [f"data.root={source}", f"target.root={target}"]
    config = ROOT / "configs/my_domains.yaml"
    assert set(build_task(load_config(config, options)).domains["target"].labels["all"]) == {1, 2}
    command = ("train", "--config", config, "--workdir", tmp_path / "run", *options)
    (target / "bird").rename(target / "Bird")
    assert "'Bird', but the source does not. Did you mean bird?" in call(*command, status=2).stderr
    Image.fromarray(bars(1, 3)[0][0]).save(source / "stray.png")
    assert "stray.png in the source" in call(*command, "data.test_share=0", status=2).stderr


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("association.delay=12", "association.delay is 12, but the run has only 12"),
        ("train.best_metric=accuracy", "target's labels"),
        ("target=null", "no domain to adapt to"),
        ("target.root=null", "target.root is not set"),
        ("target.balanced=true", "never reads"),
        ("train.batch_size=1", "BatchNorm"),
    ],
)
def test_mistakes_are_named(config, tmp_path, override, message):
    said = call("train", "--config", config, "--workdir", tmp_path / "run", override, status=2)
    assert message in said.stderr


def test_switching_adaptation_off_is_a_change(config, tmp_path):
    train(tmp_path / "run", config=config, until=3)
    command = ("train", "--config", config, "--workdir", tmp_path / "run", "association=null")
    assert "association: on -> off" in call(*command, status=2).stderr


def test_svhn_and_usps_share_a_root_in_their_official_layouts(tmp_path, monkeypatch):
    from scipy.io import savemat
    from torchvision.datasets import svhn, usps

    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3, 4), dtype=np.uint8)
    for split in ("train", "test"):
        savemat(tmp_path / f"{split}_32x32.mat", {"X": pixels, "y": [[10], [1], [2], [9]]})
    monkeypatch.setattr(svhn, "check_integrity", lambda *_: True)
    test = SvhnConfig(source="", root=str(tmp_path)).load().splits["test"]
    assert test.labels.tolist() == [0, 1, 2, 9]
    assert np.array_equal(test.read(1), pixels[..., 1])

    def download(url, root, name, md5):
        root.mkdir(exist_ok=True)
        line = "3 " + " ".join(f"{n}:1" for n in range(256)) + "\n"
        (root / name).write_bytes(bz2.compress(line.encode() * 4))

    monkeypatch.setattr(usps, "download_url", download)
    second = UspsConfig(source="", root=str(tmp_path), download=True)
    second.fetch()
    assert second.load().splits["test"].labels.tolist() == [2] * 4


@pytest.mark.parametrize("name", ["svhn_to_mnist", "mnist_to_svhn", "svhn_only", "mnist_only"])
def test_the_digit_configs_on_real_data(real_data, name):
    task = build_task(load_config(ROOT / f"configs/{name}.yaml", [f"data.root={real_data}/digits"]))
    batch = task.batches()(0, range(4))
    assert batch["x"].shape == (4, 3, 32, 32)
    assert ("target" in batch) == ("_to_" in name)
    assert task.count("test") == 11_000


@pytest.mark.parametrize(
    ("folders", "classes", "validation"),
    [
        (["Train/cat", "Train/dog", "val/cat"], ["cat", "dog"], 10),
        (["bus", "car", "train"], ["bus", "car", "train"], 2),
    ],
)
def test_folders_named_like_splits(tmp_path, folders, classes, validation):
    options = [f"data.root={write_pictures(tmp_path, folders)}", "images.size=16"]
    task = build_task(load_config(ROOT / "configs/my_classes.yaml", options))
    assert (task.classes, task.count("validation")) == (classes, validation)
    assert task.config.data.size == 16


def test_new_data_may_be_dark_a_test_file_or_in_folders_of_its_own(config, tmp_path):
    train(tmp_path / "run", "association=null", "train.micro_batch_size=3", config=config)
    command, (images, labels) = ("evaluate", "--workdir", tmp_path / "run", "--json"), bars(6, 3)
    np.savez(tmp_path / "test.npz", x=images // 4, y=labels)
    assert "accuracy" in json.loads(call(*command, "--data", tmp_path / "test.npz").stdout)
    dark = load_config(config, [f"data.root={tmp_path}/test.npz"])
    domain = Domain("new", dark.data, dark.images)
    assert domain.read("all", [0], [None], augment=False).max() == 63 / 255
    dated = write_pictures(tmp_path / "dated", ["May", "June", "June"], count=3)
    assert "counts as unlabelled" in call(*command, "--data", dated).stderr


def test_a_target_that_is_labelled_only_for_testing(config, tmp_path):
    target = dict(np.load(tmp_path / "target.npz"))
    del target["train_y"]
    np.savez(tmp_path / "target.npz", **target)
    assert set(train(tmp_path / "run", config=config).evaluate()) == {
        "source_accuracy",
        "source_loss",
    }
    assert "accuracy" in json.loads(
        call("evaluate", "--workdir", tmp_path / "run", "--json").stdout
    )
