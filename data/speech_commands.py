"""SC09: the words zero to nine of Speech Commands v0.02, in its official layout."""

import tempfile
from pathlib import Path

from data.recordings import RecordingsConfig
from utils.console import say
from utils.errors import UserError, first_line

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ARCHIVE = "http://download.tensorflow.org/data/speech_commands_v0.02.tar.gz"
_UNPACKED = Path("SpeechCommands", "speech_commands_v0.02")  # Where torchaudio puts it.


def _download(root: Path) -> None:
    """Fetch beside `root` and move into place, so that a failure leaves nothing behind."""
    from torchaudio.datasets import SPEECHCOMMANDS

    say(f"{root} does not exist. Downloading Speech Commands (2.3 GB) to it.")
    parent = next(folder for folder in root.parents if folder.exists())
    with tempfile.TemporaryDirectory(dir=parent, prefix=".download-") as scratch:
        try:
            SPEECHCOMMANDS(scratch, download=True)
        except Exception as error:
            raise UserError(
                f"Cannot download Speech Commands ({first_line(error)}). Unpack {ARCHIVE} into "
                f"{root}, or pass data.root=FOLDER if you have it elsewhere."
            ) from None
        root.parent.mkdir(parents=True, exist_ok=True)
        (Path(scratch) / _UNPACKED).rename(root)


class SpeechCommandsConfig(RecordingsConfig):
    words: tuple[str, ...] = DIGITS
    download: bool = False

    def fetch(self) -> None:
        if self.download and len(self.root) == 1 and not Path(self.root[0]).exists():
            _download(Path(self.root[0]))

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
