"""The four scripts, end to end."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from PIL import Image

from tasks.registry import build_task, load_config
from tests.support.inputs import sound, wav_bytes
from tests.support.processes import OLD_CPU, ROOT, call, finish, script, start, wait_for
from tests.support.runs import newest, steps, train
from utils.training.records import Table
from utils.training.run_folder import RunFolder


def test_images_go_through_all_four_scripts_and_decode_on_an_old_cpu(tmp_path, tiny_config):
    data = shutil.copy(tiny_config.parent / "blobs.npz", tmp_path)
    script("train", "--config", tiny_config, f"data.root={data}", cwd=tmp_path)
    evaluated = script("evaluate", "--workdir", "--json", cwd=tmp_path)
    assert "runs/tiny" in evaluated.stderr
    assert 0 < json.loads(evaluated.stdout)["bpd"] < 6
    run = tmp_path / "runs/tiny"
    assert Image.open(script("sample", "--workdir", run).stdout.strip()).format == "PNG"
    report = json.loads(script("compress", "--workdir", run, "--budget", 9, "--json").stdout)
    assert (report["examples"], report["verified"]) == (6, True)
    assert -0.02 < report["bpd"] - report["model_bpd"] <= 0.005 * report["model_bpd"] + 8 * 8 / 64
    assert report["peers"].keys() == {"PNG", "WebP", "JPEG XL"}
    assert sum(f.stat().st_size for f in run.rglob("*.ardm")) == round(
        report["file_bpd"] * 6 * 64 / 8
    )

    # Only the files and their model are left. Coded in one batch, they decode one by one.
    codec = shutil.move(run / "codec", tmp_path / "elsewhere")
    shutil.rmtree(run)
    (tmp_path / "blobs.npz").unlink()
    script("compress", "-d", codec, "-o", tmp_path / "back", env=OLD_CPU | {"OMP_NUM_THREADS": "2"})
    restored = list((tmp_path / "back").rglob("*.png"))
    assert len(restored) == 6
    split = build_task(load_config(tiny_config)).data.splits["test"]
    assert all(np.array_equal(Image.open(f), split.read(int(f.stem))[..., 0]) for f in restored)


def audio_job(root, run, *overrides):
    config = ROOT / "configs/sc09_small.yaml"
    call(
        "train",
        "--config",
        config,
        "--workdir",
        run,
        f"data.root={root}",
        "train.steps=3",
        *overrides,
    )
    assert json.loads(call("evaluate", "--workdir", run, "--limit", 2, "--json").stdout)["bpd"] < 17
    files = call("sample", "--workdir", run, "--num", 2, "--budget", 3).stdout.split()
    assert [(i.samplerate, i.subtype) for i in map(soundfile.info, files)] == [
        (16000, "PCM_16")
    ] * 2
    report = json.loads(
        call("compress", "--workdir", run, "--limit", 2, "--budget", 4, "--json").stdout
    )
    # The coder's floor on probabilities caps what a barely trained model pays for an outlier.
    assert 0.8 * report["model_bpd"] < report["bpd"] < 1.005 * report["model_bpd"] + 0.3
    assert report["peers"]["FLAC"] > 0


def test_16_bit_audio_goes_through_all_four_scripts(tmp_path):
    for number, word in enumerate(["one", "one", "two", "two", "cat"]):
        (tmp_path / word).mkdir(exist_ok=True)
        (tmp_path / word / f"{number}.wav").write_bytes(
            wav_bytes(sound(300, seed=number), rate=16000)
        )
    (tmp_path / "testing_list.txt").write_text("one/0.wav\n")
    (tmp_path / "validation_list.txt").write_text("two/2.wav\n")
    audio_job(tmp_path, tmp_path / "run", "data.length=400")
    for name in ("x.wav", "x.flac"):
        call(
            "sample",
            "--workdir",
            tmp_path / "run",
            "--num",
            1,
            "--budget",
            2,
            "--out",
            tmp_path / name,
        )
    assert soundfile.info(tmp_path / "x.flac").format == "FLAC"
    assert np.array_equal(*(soundfile.read(tmp_path / name)[0] for name in ("x.wav", "x.flac")))
    call("compress", "-d", next(tmp_path.glob("run/codec/*/*.ardm")), "-o", tmp_path / "back.wav")
    assert (tmp_path / "back.wav").read_bytes() == (tmp_path / "one/0.wav").read_bytes()


def test_real_speech_commands(real_data, tmp_path):
    audio_job(real_data / "speech-commands", tmp_path, "data.length=1000", "train.eval_examples=2")


@pytest.mark.parametrize("name", ["train", "evaluate", "sample", "compress"])
def test_help_does_not_import_torch(name):
    result = script(name, "--help", launcher=["-X", "importtime"])
    assert "usage:" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train --config {configs}/dmeo.yaml", "Did you mean {configs}/demo.yaml"),
        ("train --config {configs}/demo.yaml train.stpes=1", "Did you mean train.steps"),
        ("train --config {configs}/spoken_digits.yaml", "data.root is not set"),
        ("train --config {configs}/spoken_digits.yaml data.root=nowhere", "nowhere does not exist"),
        ("train --config {configs}/spoken_digits.yaml data.root=.", "no readable recordings"),
        ("train", "--config"),
        ("evaluate --workdir {run}x", "Did you mean {run}"),
        ("evaluate --workdir {run} --checkpoint 7", "Choose from best, 0, 10, 20, 30"),
        ("evaluate --workdir {run} --checkpoint best", "train.best_metric"),
        ("evaluate --workdir {run} --budget 65", "from 1 to 64"),
        ("sample --workdir", "no run under runs/"),
        ("sample --workdir {run} --num 0", "at least 1"),
        ("sample --workdir {run} --out x.wav", ".png"),
        ("sample --workdir {run} --prompt hello", "text models"),
        ("compress --workdir nowhere", "not a run folder"),
        ("compress --workdir {run} --level max", "--budget"),
        ("compress {configs}/demo.yaml -o x --budget 5", "--level"),
        ("compress -d x.ardm --exact", "does not apply"),
        ("compress missing.png", "no file or folder missing.png"),
        ("compress", "Name files"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(command, message, run, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    places, before = {"configs": ROOT / "configs", "run": run}, sorted(tmp_path.rglob("*"))
    result = call(*(word.format(**places) for word in command.split()), status=2)
    assert message.format(**places) in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_mistake_in_a_real_process_has_no_traceback(tmp_path):
    result = script("train", "--config", "nothing.yaml", cwd=tmp_path, status=2)
    assert result.stderr == "error: There is no config file nothing.yaml. Check the path.\n"


def test_the_bound_is_the_same_twice_and_has_a_standard_error(run, tiny_config):
    def figures(*options):
        return json.loads(call("evaluate", "--workdir", run, "--json", *options).stdout)

    assert figures() == figures()
    assert figures()["bpd_stderr"] > 0
    assert figures("--split", "validation")["bpd"] == pytest.approx(
        newest(run)["progress"]["evaluation"]["bpd"]
    )
    assert figures("--checkpoint", 0)["bpd"] == pytest.approx(8)
    assert figures("--no-ema")["bpd"] != figures()["bpd"]
    assert figures("--limit", 1)["bpd_stderr"] is None
    assert figures("--data", tiny_config.parent / "blobs.npz")["examples"] == 60


def test_any_task_can_be_evaluated_apart_but_only_an_ardm_sampled(tmp_path):
    expected = train(tmp_path).state.progress.evaluation["loss"]
    assert json.loads(call("evaluate", "--workdir", tmp_path, "--watch", "--json").stdout)[
        "loss"
    ] == pytest.approx(expected)
    assert "needs an ARDM" in call("sample", "--workdir", tmp_path, status=2).stderr


def test_the_extensive_evaluation_draws_everything(run):
    figures = json.loads(call("evaluate", "--workdir", run, "--extensive", "--json").stdout)
    assert figures["optimal_20_predicted_bpd"] <= figures["naive_20_predicted_bpd"]
    assert figures["optimal_64_bpd"] == figures["naive_64_bpd"]
    drawn = {file.name for file in (run / "samples/step-00000030").iterdir()}
    assert drawn >= {
        "budgets.png",
        "loss-components.png",
        "full.png",
        "naive.png",
        "optimal-chain.gif",
    }


def test_watchers_handle_each_checkpoint_once_and_exit_after_the_last(tmp_path, tiny_config):
    settings = (
        "train.eval_every=0",
        "train.keep_checkpoints=1",
        "train.best_metric=bpd",
        "train.best_mode=min",
    )
    train(tmp_path, *settings, until=0, config=tiny_config)
    watch = ("--workdir", tmp_path, "--watch", "--interval", 0.05)
    watchers = [
        start("evaluate", *watch, "--json"),
        start("sample", *watch, "--num", 1, "--budget", 2),
    ]
    tables = [
        Table(tmp_path / f"logs/watched_{name}.csv") for name in ("evaluate_validation", "sample")
    ]
    try:
        for count, until in enumerate((10, 30), start=1):
            for table, watcher in zip(tables, watchers, strict=True):
                wait_for(lambda table=table, count=count: len(table.rows()) == count, watcher)
            RunFolder(tmp_path).latest.path(until - 1).write_bytes(b"half written")
            train(tmp_path, *settings, "train.checkpoint_every=0", until=until, config=tiny_config)
        evaluated, sampled = (finish(watcher).stdout.splitlines() for watcher in watchers)
    finally:
        for watcher in watchers:
            watcher.kill()
    assert [json.loads(line)["step"] for line in evaluated] == [0, 10, 30]
    assert len(sampled) == 3
    assert steps(tmp_path) == RunFolder(tmp_path).best.steps() == [30]
    assert call("evaluate", *watch).stdout == ""


def test_spawned_workers_give_the_same_run(tmp_path, tiny_config, trained):
    (tmp_path / "spawning.py").write_text(
        "import multiprocessing\nmultiprocessing.set_start_method('spawn', True)"
    )
    options = (
        "--plugin",
        tmp_path / "spawning.py",
        "--workdir",
        tmp_path / "run",
        "data.workers=1",
    )
    script("train", "--config", tiny_config, *options)
    assert newest(tmp_path / "run")["history"] == newest(trained)["history"]


def test_the_loop_can_compare_policies_on_validation_data(tiny_config, tmp_path):
    options = ("train.steps=3", "train.sample_every=3", "evaluation.extensive=true")
    call("train", "--config", tiny_config, "--workdir", tmp_path, *options)
    folder = tmp_path / "samples/step-00000003"
    assert {"budgets.png", "naive.png", "full-chain.gif"} < {f.name for f in folder.iterdir()}
    in_loop = dict(line.split() for line in (folder / "policies.txt").read_text().splitlines())
    options = ("--split", "validation", "--budget", 20, "--json")
    outside = json.loads(call("evaluate", "--workdir", tmp_path, *options).stdout)
    assert float(in_loop["optimal_20_bpd"]) == pytest.approx(outside["bpd"], abs=1e-4)
