"""The wheel, installed in an environment of its own and used far from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

import ardm
from tests.support.inputs import sound, wav_bytes
from tests.support.processes import ROOT, torchrun

pytestmark = pytest.mark.wheel
TINY = ("model.network={name: unet, widths: [8], blocks: [0], attention: false}", "train.steps=2")
TINY += ("train.batch_size=4", "train.eval_examples=2", "train.sample_every=0")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def user(environment, tmp_path):
    """Runs an installed program in a folder whose own modules share our folders' names."""
    for name in ("utils", "data", "models", "tasks", "losses", "train"):
        (tmp_path / f"{name}.py").write_text("WHOSE = 'mine'\n")

    def run(program, *arguments, status=0):
        command = [environment / "bin" / program, *map(str, arguments)]
        variables = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        result = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr * bool(status)

    return run


@pytest.fixture(scope="module")
def environment(wheel):
    """It borrows this environment's other packages, which would take gigabytes to install."""
    venv.create(folder := wheel.parent / "environment", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def test_it_holds_one_package_and_asks_for_the_requirements(wheel):
    with zipfile.ZipFile(wheel) as archive:
        package, facts = sorted({name.split("/")[0] for name in archive.namelist()})
        assert (package, facts.endswith(".dist-info")) == ("ardm", True)
        assert archive.read(f"{facts}/licenses/LICENSE")
        assert b"Requires-Dist: torch>=" in archive.read(f"{facts}/METADATA")


def test_the_main_job_with_a_bundled_config(user, tmp_path):
    user("python", *torchrun(), "-m", "ardm", "train", "--config", "configs/demo.yaml", *TINY)
    run = ("--workdir", "runs/demo")
    assert 0 < json.loads(user("ardm", "evaluate", *run, "--limit", 2, "--json"))["bpd"] < 9
    user("ardm", "sample", *run, "--num", 1, "--budget", 2, "--out", "digit.png")
    assert (tmp_path / "digit.png").exists()
    report = user("ardm", "compress", *run, "--limit", 1, "--budget", 2, "--json")
    assert json.loads(report)["verified"]


def test_files_cross_between_the_wheel_and_the_checkout(user, tmp_path):
    (tmp_path / "a.wav").write_bytes(content := wav_bytes(sound(900)))
    user("ardm", "compress", "a.wav")
    assert (tmp_path / "a.wav.ardm").read_bytes() == ardm.compress(content)
    program = "import ardm.__main__, utils; from ardm import *; print(utils.WHOSE, Space.__name__, "
    program += "len(decompress(open('a.wav.ardm', 'rb').read())), ardm.compress(b'')[1:3])"
    assert user("python", "-c", program) == f"mine Space {len(content)} b'AD'\n"


def test_the_command_explains_itself(user):
    assert user("ardm", "--version").startswith("ardm 1.")
    assert "Did you mean train?" in user("ardm", "trian", status=2)
    assert user("ardm", "configs", "demo") == (ROOT / "configs/demo.yaml").read_text()
    for command in ("train", "evaluate", "sample", "compress", "listops"):
        assert f"ardm {command}" in user("ardm")
        text = user("ardm", command, "--help")
        assert text.startswith(f"usage: ardm {command}")
        assert "python " not in text
