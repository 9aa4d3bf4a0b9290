import functools
import hashlib
import http.server
import pickle
import tarfile
import threading

import numpy as np
import pytest
import soundfile
from PIL import Image

from data.arrays import ArraysConfig
from data.augment import find_augmentations, jitter
from data.demo_digits import DemoDigitsConfig
from data.pictures import PicturesConfig
from data.recordings import RecordingsConfig
from data.samplers import EpochSampler, class_weights
from data.speech_commands import SpeechCommandsConfig
from data.texts import TextsConfig
from data.vision import Cifar10Config, MnistConfig
from tests.support.inputs import blobs, photo, sound, wav_bytes
from tests.support.processes import ROOT, call, free_port
from utils.errors import UserError
from utils.space import Space


def sizes(dataset):
    return [len(dataset.splits[name]) for name in ("train", "validation", "test")]


def everything(examples):
    return [examples.read(index) for index in range(len(examples))]


def test_each_epoch_is_a_new_shuffle_that_any_process_can_look_up():
    stream = [EpochSampler(7, seed=0)[position] for position in range(14)]
    assert sorted(stream[:7]) == sorted(stream[7:]) == list(range(7))
    assert stream[:7] != stream[7:]


def test_balanced_sampling():
    assert class_weights(np.array([0, 0, 0, 1])) == pytest.approx([4 / 3] * 3 + [4])
    labels = np.array([0] * 95 + [2] * 5)
    sampler = EpochSampler(100, 0, class_weights(labels))
    assert np.mean([labels[sampler[p]] == 2 for p in range(4000)]) == pytest.approx(0.5, abs=0.03)


def test_the_demo_holds_out_500_digits():
    dataset = DemoDigitsConfig(source="", validation_share=0.02).load()
    assert sizes(dataset) == [4400, 100, 500]
    digits = [{digit.tobytes() for digit in everything(split)} for split in dataset.splits.values()]
    assert len(set.union(*digits)) == 5000


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((9,), ("array", (9, 1))),
        ((9, 2), ("array", (9, 2))),
        ((6, 7), ("image", (6, 7, 1))),
        ((6, 7, 3), ("image", (6, 7, 3))),
    ],
)
def test_arrays_of_each_rank(tmp_path, shape, expected):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).integers(12, size=(40, *shape)))
    dataset = ArraysConfig(source="", root=str(tmp_path / "a.npy")).load()
    assert dataset.space == Space(*expected, 12)
    assert sizes(dataset) == [34, 2, 4]


def test_official_splits_in_an_npz_are_kept(tmp_path):
    np.savez(
        tmp_path / "mnist.npz",
        x_train=blobs(20),
        y_train=np.arange(20),
        x_test=blobs(7, seed=1),
        y_test=np.arange(7),
    )
    np.savez(tmp_path / "other.npz", x_train=blobs(3))
    dataset = MnistConfig(source="", root=str(tmp_path)).load()
    assert sizes(dataset) == [19, 1, 7]
    assert np.array_equal(np.stack(everything(dataset.splits["test"]))[..., 0], blobs(7, seed=1))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((5, 4)), "float64"),
        (-np.ones((5, 4), int), "from -1"),
        (np.zeros(5, int), r"shape \(5,\)"),
    ],
)
def test_unusable_arrays_say_why(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UserError, match=message):
        ArraysConfig(source="", root=str(tmp_path)).load()


def test_cifar10_in_its_official_layout(tmp_path, monkeypatch):
    from torchvision.datasets import cifar

    folder, pixels = tmp_path / "cifar-10-batches-py", photo(32, 32)
    folder.mkdir()
    batch = {"data": np.stack([pixels.transpose(2, 0, 1).ravel()] * 4), "labels": [0, 1, 2, 3]}
    for name in [f"data_batch_{n}" for n in range(1, 6)] + ["test_batch", "batches.meta"]:
        (folder / name).write_bytes(pickle.dumps(batch | {"label_names": []}))
    with pytest.raises(UserError, match="does not hold CIFAR10"):  # No stranger's pickle is read.
        Cifar10Config(source="", root=str(tmp_path)).load()
    monkeypatch.setattr(cifar, "check_integrity", lambda *_: True)
    dataset = Cifar10Config(source="", root=str(tmp_path)).load()
    assert sizes(dataset) == [19, 1, 4]
    assert np.array_equal(dataset.splits["test"].read(0), pixels)


def test_an_untidy_folder_of_pictures_trains_and_says_what_it_did(tmp_path):
    root = tmp_path / "my photos"
    (root / "été 2020").mkdir(parents=True)
    Image.fromarray(photo(40, 50)).save(root / "été 2020/IMG 1.JPG")
    Image.fromarray(photo(9, 9, 4)).save(root / "small.png")
    Image.fromarray(photo(33, 20)).convert("P").save(root / "palette.PNG")
    Image.fromarray(photo(40, 40, 1, bits=16)[..., 0]).save(root / "deep.tif")
    for name in (".DS_Store", "._small.png", "broken.png", "notes.txt"):
        (root / name).write_bytes(b"not a picture")
    options = (f"data.root={root}", "data.size=8", "train.steps=1", "train.sample_every=0")
    said = call(
        "train",
        "--config",
        ROOT / "configs/my_images.yaml",
        "--workdir",
        tmp_path / "run",
        *options,
    ).stderr
    assert "Skipped 1 file (unreadable): broken.png" in said
    assert "(mode RGBA to RGB): small.png" in said
    assert "from 2 examples" in said
    (deep,) = everything(
        PicturesConfig(source="", root=str(root / "deep.tif"), size=40).load().splits["train"]
    )
    assert np.array_equal(deep[..., :1], photo(40, 40, 1, bits=16) >> 8)


def test_crops_of_one_photograph_stay_in_one_split(tmp_path):
    for number in range(20):
        Image.new("L", (16, 8), number // 2).save(tmp_path / f"p{number // 2}-{number % 2}.png")
    dataset = PicturesConfig(
        source="", root=str(tmp_path), size=8, fit="crop", group=r"p\d+"
    ).load()
    photographs = [{crop.max() for crop in everything(split)} for split in dataset.splits.values()]
    assert list(map(len, photographs)) == [8, 1, 1]


def test_an_untidy_folder_of_recordings_trains_and_says_what_it_did(tmp_path):
    root = tmp_path / "mes sons"
    (root / "à trier").mkdir(parents=True)
    (root / "A.WAV").write_bytes(wav_bytes(sound(900)))
    (root / "à trier/b c.wav").write_bytes(wav_bytes(sound(4000, 2, 24), 24, 44100))
    soundfile.write(root / "d.flac", sound(500).astype(np.int16), 8000)
    soundfile.write(root / "cut.flac", sound(50_000).astype(np.int16), 8000)
    (root / "cut.flac").write_bytes((root / "cut.flac").read_bytes()[:20_000])
    (root / "empty.wav").write_bytes(wav_bytes(sound(0)))
    for name in (".DS_Store", "._A.WAV", "broken.wav"):
        (root / name).write_bytes(b"noise")
    options = (f"data.root={root}", "data.length=256", "train.steps=1")
    said = call(
        "train",
        "--config",
        ROOT / "configs/spoken_digits.yaml",
        "--workdir",
        tmp_path / "run",
        *options,
    ).stderr
    for line in (
        "(unreadable): broken.wav, cut.flac",
        "(no samples): empty.wav",
        "(44100 Hz to 8000 Hz): à trier/b c.wav",
    ):
        assert line in said


def test_flac_is_read_exactly_and_resampling_keeps_the_pitch(tmp_path):
    soundfile.write(tmp_path / "a.flac", sound(500).astype(np.int16), 16000)
    (clip,) = everything(
        RecordingsConfig(source="", root=str(tmp_path / "a.flac")).load().splits["train"]
    )
    assert np.array_equal(clip, sound(500) + 32768)
    soundfile.write(
        tmp_path / "b.wav", 0.5 * np.sin(2 * np.pi * 440 * np.arange(44100) / 44100), 44100
    )
    (clip,) = everything(
        RecordingsConfig(source="", root=str(tmp_path / "b.wav")).load().splits["train"]
    )
    assert np.abs(np.fft.rfft(clip[:, 0] - 32768)).argmax() == 440


def test_spoken_digits_use_their_official_split(tmp_path):
    for index in range(25):
        (tmp_path / f"{index % 2}_theo_{index}.wav").write_bytes(wav_bytes(sound(10 + index)))
    dataset = RecordingsConfig(source="", root=str(tmp_path), sample_rate=8000).load()
    assert sorted(map(len, everything(dataset.splits["test"]))) == [10, 11, 12, 13, 14]
    assert sorted(dataset.classes) == ["0", "1"]


@pytest.fixture
def speech_commands(tmp_path):
    folder = tmp_path / "source"
    for name in ("one/a.wav", "one/b.wav", "two/c.wav", "cat/d.wav", "_background_noise_/e.wav"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(wav_bytes(sound(100), rate=16000))
    (folder / "testing_list.txt").write_bytes(b"\xef\xbb\xbfone/a.wav\r\n\r\ncat/d.wav\r\n")
    (folder / "validation_list.txt").write_text("two/c.wav")
    return folder


def test_speech_commands_downloads_through_torchaudio(speech_commands, tmp_path, monkeypatch):
    from torchaudio.datasets import speechcommands

    archive = tmp_path / "speech_commands_v0.02.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(speech_commands, ".")
    digest, fetch = (
        hashlib.sha256(archive.read_bytes()).hexdigest(),
        speechcommands.download_url_to_file,
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    config = SpeechCommandsConfig(source="", root=str(tmp_path / "new/sc"), download=True)
    before = sorted(tmp_path.rglob("*"))

    def redirect(port):
        address = f"http://127.0.0.1:{port}/{archive.name}"
        monkeypatch.setattr(
            speechcommands,
            "download_url_to_file",
            lambda _, path, **__: fetch(address, path, digest),
        )

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    redirect(free_port())
    with pytest.raises(UserError, match=r"new/sc does not exist.*Unpack .*tar.gz there"):
        config.fetch()
    assert sorted(tmp_path.rglob("*")) == before
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        redirect(server.server_port)
        config.fetch()
    assert sizes(config.load()) == [1, 1, 1]


def test_a_misspelt_folder_starts_no_download(speech_commands, monkeypatch):
    monkeypatch.setattr("data.speech_commands._download", pytest.fail)
    with pytest.raises(UserError, match=f"Did you mean {speech_commands}"):
        SpeechCommandsConfig(source="", root=f"{speech_commands}s", download=True).fetch()


def test_text_is_split_from_its_end_and_reads_the_same_in_any_encoding(tmp_path):
    text = "".join(f"line {n} café\n" for n in range(200))
    config = TextsConfig(source="", root=str(tmp_path), length=16, held_out=160)
    for content in (
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.encode("cp1252"),
    ):
        (tmp_path / "a.txt").write_bytes(content)
        pieces = everything(config.load().splits["test"])
        assert np.concatenate(pieces).tobytes() == text.encode()[-160:]
    with pytest.raises(UserError, match="'0' at position 6 is outside"):
        TextsConfig(source="", root=str(tmp_path), alphabet="text8").load()


def test_augmentations_keep_shape_and_range_and_change_something():
    image, audio = Space("image", (16, 16, 3), 256), Space("audio", (99, 2), 65536)
    for space, values, names in (
        (image, photo(16, 16), ["flip", "rotate", "camera"]),
        (audio, sound(99, 2) + 32768, ["loudness", "gaps"]),
    ):
        for augment in find_augmentations(names, space):
            results = np.stack([augment(values, np.random.default_rng(seed)) for seed in range(60)])
            assert results.shape[1:] == space.shape
            assert 0 <= results.min() <= results.max() < space.levels
            assert (results != values).any()
    with pytest.raises(UserError, match="'flip' does not apply"):
        find_augmentations(["flip"], audio)


def test_jitter_keeps_a_centred_shape_near_the_centre_and_the_border_plain():
    pixels = np.full((32, 32, 1), 50, np.uint8)
    pixels[13:19, 13:19] = 250
    moved = np.stack([jitter(pixels, np.random.default_rng(n))[..., 0] - 50 for n in range(200)])
    assert not moved[:, [0, -1]].any()
    rows = (moved.sum(axis=2) @ np.arange(32)) / moved.sum(axis=(1, 2)) - 15.5
    assert abs(rows.mean()) < 0.5
    assert 3 < abs(rows).max() < 6


def test_recordings_in_folders_named_after_splits_stay_there(tmp_path):
    for folder, count in (("train", 5), ("val", 2), ("Test", 3)):
        (tmp_path / folder).mkdir()
        for n in range(count):
            (tmp_path / folder / f"{n}.wav").write_bytes(wav_bytes(sound(50, seed=n)))
    splits = RecordingsConfig(source="recordings", root=str(tmp_path)).load().splits
    assert {name: len(split) for name, split in splits.items()} == {
        "train": 5,
        "validation": 2,
        "test": 3,
    }


def test_two_roots_with_the_same_file_name_are_refused(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "train.npy", np.ones((9, 4), int))
    with pytest.raises(UserError, match="two files like"):
        ArraysConfig(source="arrays", root=[str(tmp_path / name) for name in "ab"]).load()
