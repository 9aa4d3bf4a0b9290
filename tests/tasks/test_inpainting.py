import numpy as np
import pytest
import soundfile
from PIL import Image

from tests.support.inputs import blobs, photo, sound, wav_bytes
from tests.support.processes import ROOT, call


def test_one_sample_has_its_own_size_and_depends_only_on_the_seed(run, tmp_path):
    def sample(*options):
        call("sample", "--workdir", run, "--num", 1, "--out", tmp_path / "one.png", *options)
        return np.array(Image.open(tmp_path / "one.png"))

    assert sample().shape == (8, 8)
    assert np.array_equal(sample(), sample("--seed", 0))
    for other in (("--seed", 1), ("--temperature", 0), ("--confident-first",), ("--budget", 2)):
        assert not np.array_equal(sample(), sample(*other))


@pytest.mark.parametrize("pixels", [blobs(1)[0], photo(5, 6), photo(30, 21, 4)])
def test_a_picture_of_any_size_and_mode_keeps_its_known_part(run, tmp_path, pixels):
    fill = np.zeros(pixels.shape[:2], bool)
    fill[2:-1, 1:-2] = True
    Image.fromarray(pixels).save(tmp_path / "in.png", icc_profile=b"profile")
    Image.fromarray(fill).save(tmp_path / "mask.png")
    options = ("--inpaint", tmp_path / "in.png", "--mask", tmp_path / "mask.png", "--budget", 4)
    call("sample", "--workdir", run, *options, "--out", tmp_path / "out.png")
    result = np.array(Image.open(tmp_path / "out.png"))
    assert Image.open(tmp_path / "out.png").info["icc_profile"] == b"profile"
    assert np.array_equal(result[~fill], pixels[~fill])
    assert not np.array_equal(result[fill], pixels[fill])
    box, out = f"1-{fill.shape[1] - 2},2-{fill.shape[0] - 1}", ("--out", tmp_path / "box.png")
    call("sample", "--workdir", run, *options, "--mask", box, *out)
    assert np.array_equal(Image.open(tmp_path / "box.png"), result)
    for box, message in (("0-99,0-2", "outside the picture"), ("1-2", "no mask file")):
        assert message in call("sample", "--workdir", run, *options, "--mask", box, status=2).stderr
    for mask, message in (
        (np.ones((3, 4), bool), "The mask is 4x3"),
        (fill & False, "no white"),
        (np.full(fill.shape, 140, np.uint8), "like a photograph"),
    ):
        Image.fromarray(mask).save(tmp_path / "mask.png")
        assert message in call("sample", "--workdir", run, *options, status=2).stderr


@pytest.mark.parametrize("bits", [16, 24])
def test_a_time_range_of_a_recording_with_upscaling(tmp_path, bits):
    source = tmp_path / "in.wav"
    source.write_bytes(wav_bytes(sound(800, bits=bits), bits))
    options = (
        f"data.root={source}",
        "data.length=100",
        "train.steps=1",
        "model.head={}",
        "model.network.anchored=false",
        "model.upscale={branching: 16}",
    )
    call(
        "train",
        "--config",
        ROOT / "configs/spoken_digits.yaml",
        "--workdir",
        tmp_path / "run",
        *options,
    )
    inpaint = (
        "sample",
        "--workdir",
        tmp_path / "run",
        "--inpaint",
        source,
        "--budget",
        2,
        "--mask",
    )
    call(*inpaint, "0.01-0.03", "--out", tmp_path / "out.wav")
    changed = np.flatnonzero(soundfile.read(tmp_path / "out.wav")[0] != soundfile.read(source)[0])
    assert changed.tolist() == list(range(80, 240))
    assert "within 0-0.1 seconds" in call(*inpaint, "0.05-3", status=2).stderr
    assert "Cannot read the range" in call(*inpaint, "soon", status=2).stderr


@pytest.fixture(params=["bytes", "text8"])
def text_run(request, tmp_path):
    (tmp_path / "text.txt").write_text("the cat sat on the mat " * 200)
    network = (
        "model.network={name: transformer, width: 32, layers: 1, heads: 2, mlp: 32, neighbours: 3}"
    )
    options = (f"data.root={tmp_path}", "data.length=24", f"data.alphabet={request.param}", network)
    schedule = (
        "train.steps=150",
        "optimizer.lr=1e-2",
        "schedule.warmup_steps=5",
        "precision=float32",
    )
    call(
        "train",
        "--config",
        ROOT / "configs/text_small.yaml",
        "--workdir",
        tmp_path / "run",
        *options,
        *schedule,
    )
    return tmp_path / "run", request.param


def test_a_text_model_fills_blanks_and_compresses_files(text_run, tmp_path):
    run, alphabet = text_run
    sample = ("sample", "--workdir", run, "--temperature", 0, "--prompt")
    assert call(*sample, "the cat s_t o_ the mat t").stdout == "the cat sat on the mat t\n"
    continued = call(*sample, "the cat").stdout
    assert (continued[:8], len(continued)) == ("the cat ", 25)
    assert "Shorten" in call(*sample, "a" * 24, status=2).stderr
    if alphabet == "text8":
        assert "'T' at position 1 is outside" in call(*sample, "The c_t", status=2).stderr
    for name, text in (("like", "the cat sat on the mat " * 2 + "the"), ("unlike", "ÉTÉ\0")):
        (tmp_path / name).write_text(text)
        call("compress", "--workdir", run, tmp_path / name, "--verify")
    assert "model-" in call("compress", "--info", tmp_path / "like.ardm").stdout
    call("compress", "--workdir", run, "--limit", 2)
    call("evaluate", "--workdir", run, "--limit", 2, "--extensive")
    assert "_" in next(run.glob("samples/*/optimal-chain.txt")).read_text().splitlines()[0]
