"""The file and folder forms of compress.py."""

import functools
import json
import os
import shutil
import signal

import numpy as np
import pytest
from PIL import Image

import ardm
from tests.support.archives import assert_same_png, header_of, methods
from tests.support.inputs import blobs, photo, png_bytes, sound, wav_bytes
from tests.support.processes import ROOT, call, finish, script, start, wait_for
from tests.support.runs import newest, train

FILES = {
    "a photo é.png": png_bytes(photo(40, 50)),
    "deep/er/take 1.WAV": wav_bytes(sound(900, 2)),
    "deep/.hidden": b"",
    "-dash\x1b[31m.txt": b"words " * 99,
}


@pytest.fixture
def folder(tmp_path):
    for name, content in FILES.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    (tmp_path / "in/empty").mkdir()
    return tmp_path / "in"


def assert_restored(folder):
    for name, content in FILES.items():
        if name.endswith(".png"):
            assert_same_png((folder / name).read_bytes(), content)
        else:
            assert (folder / name).read_bytes() == content


def summary(*arguments, status=0):
    return json.loads(call("compress", *arguments, "--json", status=status).stdout)


def test_a_file_comes_back_with_its_time_and_mode_and_without_torch(folder):
    source, archive = folder / "a photo é.png", folder / "a photo é.png.ardm"
    source.chmod(0o640)
    os.utime(source, ns=(10**18, 10**18))
    first = script("compress", source, "--level", "fast", launcher=["-X", "importtime"])
    assert source.read_bytes() == FILES[source.name]
    source.unlink()
    second = script("compress", "-d", archive, launcher=["-X", "importtime"])
    assert " torch\n" not in first.stderr + second.stderr
    assert_restored(folder)
    assert (source.stat().st_mode & 0o777, source.stat().st_mtime_ns) == (0o640, 10**18)
    facts = summary("--info", archive)["archives"][str(archive)]
    assert (facts["width"], facts["height"], facts["level"]) == (50, 40, "fast")


def test_a_folder_is_mirrored_tested_and_restored(folder, tmp_path):
    packed = summary(folder, "-o", tmp_path / "out", "--verify", "--jobs", 3)
    assert (packed["files"], packed["verified"]) == (4, True)
    assert packed["compressed_bytes"] == sum(
        f.stat().st_size for f in (tmp_path / "out").rglob("*.ardm")
    )
    assert summary("--test", tmp_path / "out")["files"] == 4
    assert "\x1b" not in call("compress", "--info", tmp_path / "out").stdout
    call("compress", "-d", tmp_path / "out", "-o", tmp_path / "back")
    assert_restored(tmp_path / "back")
    assert (tmp_path / "back/empty").is_dir()
    assert summary("-d", tmp_path / "out", "-o", tmp_path / "back")["skipped"] == 4


@pytest.mark.parametrize("out", [None, "inside"])
def test_a_job_does_not_feed_on_its_own_outputs(folder, out):
    options = ("-o", folder / out) if out else ()
    assert [summary(folder, *options)["skipped"] for _ in range(2)] == [0, 4]
    assert len(list(folder.rglob("*.ardm"))) == 4


def test_exact_keeps_a_pngs_bytes_and_the_number_of_jobs_changes_no_byte(folder, tmp_path):
    source = folder / "a photo é.png"
    call("compress", source, "--exact", "-o", tmp_path / "x")
    call("compress", "-d", tmp_path / "x", "-o", tmp_path / "y")
    assert (tmp_path / "y").read_bytes() == source.read_bytes()
    source.write_bytes(png_bytes(photo(400, 450)))
    for jobs in (1, 3):
        call("compress", source, "--level", "fast", "--jobs", jobs, "-o", tmp_path / str(jobs))
    assert len(header_of((tmp_path / "1").read_bytes()).segments) == 2
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def test_nothing_is_overwritten_without_force(folder, tmp_path):
    source, out = folder / "deep/er/take 1.WAV", tmp_path / "out"
    call("compress", source)
    assert "--force" in call("compress", source, status=2).stderr
    assert "--force" in call("compress", "-d", f"{source}.ardm", status=2).stderr
    assert (
        "both an input and an output"
        in call("compress", source, "-o", source, "--force", status=2).stderr
    )
    twin = shutil.copy(source, tmp_path)
    assert "Two inputs" in call("compress", source, twin, "-o", out, status=2).stderr
    assert_restored(folder)
    # An output is finished only if it matches its input now, and is itself intact.
    call("compress", folder, "-o", out)
    source.write_bytes(wav_bytes(sound(900, 2, seed=1)))
    spoiled = out / "a photo é.png.ardm"
    spoiled.write_bytes(spoiled.read_bytes()[:-1] + b"?")
    failed = summary(folder, "-o", out, status=1)["failed"]
    assert "The archive is intact" in failed[str(source)]
    assert "is damaged" in failed[str(folder / "a photo é.png")]
    assert summary(folder, "-o", out, "--force")["failed"] == {}


def test_an_output_with_the_same_checksum_is_not_mistaken_for_finished(tmp_path):
    (tmp_path / "a.png").write_bytes(png_bytes(np.zeros((400, 100), np.uint8), compress_level=0))
    call("compress", tmp_path)
    (tmp_path / "a.png").write_bytes(png_bytes(np.zeros((100, 400), np.uint8), compress_level=0))
    assert "does not match" in call("compress", tmp_path, status=2).stderr


def test_files_that_only_look_like_ours_are_compressed_and_folders_stay_private(folder, tmp_path):
    for name in ("notes.ardm", "model-00001-of-00002.safetensors", "model-0123abcd.safetensors"):
        (folder / name).write_text("mine")
    (folder / "link").symlink_to("notes.ardm")
    (folder / "deep").chmod(0o700)
    call("compress", folder, "-o", tmp_path / "out")
    assert (tmp_path / "out/deep").stat().st_mode & 0o777 == 0o700
    assert summary(folder)["files"] == 8
    os.mkfifo(tmp_path / "pipe")
    assert (
        "a pipe"
        in call("compress", folder / "link", "-o", tmp_path / "pipe", "--force", status=2).stderr
    )
    call("compress", folder / "link", "-o", f"{tmp_path}/new/")
    assert os.listdir(tmp_path / "new") == ["link.ardm"]


def test_one_bad_file_is_reported_and_the_rest_go_on(folder, tmp_path):
    (folder / "dangling").symlink_to("nowhere")
    os.mkfifo(folder / "pipe")
    result = summary(folder, "-o", tmp_path / "out", status=2)
    assert (result["files"], len(result["failed"])) == (4, 2)
    (tmp_path / "out/0.ardm").write_bytes(b"junk, and more junk")
    assert (
        "0.ardm: it is not an .ardm file"
        in call("compress", "-d", tmp_path / "out", "-o", tmp_path / "back", status=1).stderr
    )
    assert_restored(tmp_path / "back")
    assert not (tmp_path / "back/0").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_folder_job_resumes(tmp_path, number):
    (tmp_path / "in").mkdir()
    for n in range(30):
        (tmp_path / f"in/{n}.wav").write_bytes(wav_bytes(sound(40_000, seed=n)))
    arguments = (tmp_path / "in", "-o", tmp_path / "out", "--jobs", 1)
    # A background shell hands SIGINT on as ignored.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = start("compress", *arguments, preexec_fn=heed)
    wait_for(lambda: any(tmp_path.glob("out/*.ardm")), process)
    process.send_signal(number)
    assert "Traceback" not in finish(process, 130 if number == signal.SIGINT else -number).stderr
    assert 0 < summary(*arguments)["skipped"] < 30
    assert len(os.listdir(tmp_path / "out")) == summary("--test", tmp_path / "out")["files"] == 30


def test_a_runs_files_need_its_model_and_outlive_further_training(run, tiny_config, tmp_path):
    picture = np.block([[*blobs(3, seed=row)] for row in range(3)])[:21, :19]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(png_bytes(picture))
    archive = tmp_path / "a.ardm"
    train(run, "train.steps=150", config=tiny_config)
    call("compress", "--workdir", run, tmp_path / "in/a.png", "-o", archive, "--budget", 7)
    call("compress", "--workdir", run, tmp_path / "in", "-o", tmp_path / "out")
    (needed,) = (run / "codec").glob("model-*")
    assert header_of(archive.read_bytes()).setting == 7
    train(run, "train.steps=155", "train.keep_checkpoints=1", config=tiny_config)
    call("compress", "--workdir", run, "--limit", 1)
    (other,) = set((run / "codec").glob("model-*")) - {needed}
    for options in ((), ("--model", other)):
        assert (
            needed.name
            in call("compress", "-d", archive, "-o", tmp_path / "x.png", *options, status=2).stderr
        )
    assert not (tmp_path / "x.png").exists()
    call("compress", "-d", archive, "-o", tmp_path / "x.png", "--workdir", run)
    call("compress", "-d", archive, "-o", tmp_path / "y.png", "--model", needed)
    shutil.rmtree(run)
    call("compress", "-d", tmp_path / "out", "-o", tmp_path / "back")
    assert os.listdir(tmp_path / "back") == ["a.png"]
    for name in ("x.png", "y.png", "back/a.png"):
        assert np.array_equal(Image.open(tmp_path / name), picture)


@pytest.mark.parametrize("kind", ["images", "audio"])
def test_fine_tuning_on_a_users_own_files(kind, tmp_path):
    (data := tmp_path / "mine").mkdir()
    for n in range(4):
        name = f"{n}.png" if kind == "images" else f"{n}.wav"
        (data / name).write_bytes(
            png_bytes(photo(64, 130, seed=n))
            if kind == "images"
            else wav_bytes(sound(3000, seed=n))
        )
    options = (
        f"data.root={data}",
        "train.steps=25",
        "train.batch_size=4",
        "schedule.warmup_steps=5",
        "optimizer.lr=5e-4",
    )
    call(
        "train", "--config", ROOT / f"configs/{kind}.yaml", "--workdir", tmp_path / "run", *options
    )
    (_, before), *_, (_, after) = newest(tmp_path / "run")["history"]["eval"]["metrics/bpd"]
    assert after < before
    report = summary("--workdir", tmp_path / "run")
    assert report["bpd"] == pytest.approx(report["model_bpd"], rel=0.03)
    assert report["bpd"] < min(report["peers"].values())
    call("compress", "--workdir", tmp_path / "run", data, "-o", tmp_path / "out", "--level", "max")
    archive = (tmp_path / "out" / f"{name}.ardm").read_bytes()
    assert methods(archive) == {"MODEL"}
    assert (tmp_path / f"out/model-{header_of(archive).model_id.hex()}.safetensors").exists()
    assert summary("--test", tmp_path / "out")["verified"]


def test_a_folder_that_cannot_be_entered_fails_the_test(folder, tmp_path):
    call("compress", folder, "-o", tmp_path / "out")
    (tmp_path / "out/more").symlink_to(folder)
    result = summary("--test", tmp_path / "out", status=2)
    assert (result["verified"], list(result["failed"])) == (False, [str(tmp_path / "out/more")])


@pytest.mark.parametrize("force", [(), ("--force",)])
def test_two_outputs_that_turn_out_to_be_one_lose_nothing(tmp_path, monkeypatch, force):
    for name in ("a", "A"):
        (tmp_path / name).write_text(name)
    monkeypatch.setattr("models.codec.plan._renamed", lambda name, _: f"{name.lower()}.ardm")
    monkeypatch.setattr("models.codec.plan._refuse_clashes", lambda _: None)
    result = summary(tmp_path / "a", tmp_path / "A", *force, status=2)
    assert (result["files"], len(result["failed"])) == (1, 1)


def test_listed_files_get_a_copy_of_the_model_and_a_damaged_one_is_refused(run, folder, tmp_path):
    sources, out = (folder / "deep/.hidden", folder / "deep/er/take 1.WAV"), tmp_path / "out"
    call("compress", "--workdir", run, *sources, "-o", out)
    (model,) = (run / "codec").glob("model-*")
    content = model.read_bytes()
    assert (out / model.name).read_bytes() == content
    model.write_bytes(content[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    assert "damaged" in call("compress", "--workdir", run, *sources, status=1).stderr


def test_a_resumed_job_gives_folders_their_times_and_modes(folder, tmp_path):
    (tmp_path / "out/deep").mkdir(parents=True)
    (tmp_path / "out/deep/.0-999999999.ardm-partial").touch()
    (tmp_path / "out/deep/x.ardm").write_bytes(ardm.compress(b"x"))
    assert "did not finish" in call("compress", "--test", tmp_path / "out").stderr
    os.utime(folder / "deep", ns=(10**18, 10**18))
    (folder / "deep").chmod(0o555)
    (tmp_path / "out/deep").chmod(0o750)
    call("compress", folder, "-o", tmp_path / "out")
    status = (tmp_path / "out/deep").stat()
    assert (status.st_mode & 0o777, status.st_mtime_ns) == (0o550, 10**18)
