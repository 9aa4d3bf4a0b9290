"""SC09: the words zero to nine of Speech Commands v0.02, in its official layout."""

from pathlib import Path

from data.downloads import fetch_into
from data.recordings import RecordingsConfig
from utils.errors import UserError

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ARCHIVE = "http://download.tensorflow.org/data/speech_commands_v0.02.tar.gz"
_UNPACKED = Path("SpeechCommands", "speech_commands_v0.02")  # Where torchaudio puts it.


def _download(scratch: Path) -> Path:
    from torchaudio.datasets import SPEECHCOMMANDS

    SPEECHCOMMANDS(scratch, download=True)
    return scratch / _UNPACKED


class SpeechCommandsConfig(RecordingsConfig):
    words: tuple[str, ...] = DIGITS
    download: bool = False

    def fetch(self) -> None:
        if self.download and len(self.root) == 1 and not Path(self.root[0]).exists():
            root = Path(self.root[0])
            fetch_into(root, "Speech Commands", _download, f"Unpack {ARCHIVE} there")

    def roots(self) -> list[Path]:
        return [r / _UNPACKED if (r / _UNPACKED).is_dir() else r for r in super().roots()]

    def files(self, root: Path) -> list[Path]:
        """The chosen words of a folder in the official layout, and all of any other folder."""
        if not (root / "testing_list.txt").is_file():
            if any((root / word).is_dir() for word in self.words):
                raise UserError(
                    f"{root} lacks testing_list.txt, which defines the official split. "
                    "Restore it, or set data.source=recordings to hold out files at random."
                )
            return super().files(root)
        folders = [root / word for word in self.words if (root / word).is_dir()]
        return [file for folder in folders for file in RecordingsConfig.files(self, folder)]
