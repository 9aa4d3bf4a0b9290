"""What a language model keeps in its run folder: the tokenizer, and the tokenised corpus."""

from collections.abc import Iterator
from pathlib import Path

from data.corpus import CorpusConfig
from data.examples import SPLITS, digest
from data.tokenizer import Tokenizer, train_tokenizer
from data.tokens import TokenFile
from tasks.language.settings import LanguageConfig
from utils.console import say
from utils.errors import DamageError, UserError
from utils.files import write_bytes, write_text
from utils.training.run_folder import RunFolder

TOKENIZER = "sentencepiece_model"


def load_tokenizer(folder: Path, fingerprint: str | None = None) -> Tokenizer:
    path = folder / TOKENIZER
    tokenizer = Tokenizer(path.read_bytes(), path)
    if fingerprint not in (None, tokenizer.fingerprint):
        raise DamageError(
            f"{path} is not the tokenizer that this run was trained with. Restore it."
        )
    return tokenizer


def tokenised(corpus: CorpusConfig, split: str, tokenizer: Tokenizer, folder: Path) -> TokenFile:
    def lines() -> Iterator[str]:  # Nothing is read unless it is asked for.
        yield from corpus.lines(split)

    name = f"{split}-{digest([corpus.stamp(split), tokenizer.fingerprint])}.bin"
    return TokenFile.ensure(folder / "tokens" / name, lines(), tokenizer)


def _outside_tokenizer(config: LanguageConfig) -> Path | None:
    """The one that is named, or else that of the weights which the run starts from."""
    if config.tokenizer.vocab_path:
        return Path(config.tokenizer.vocab_path)
    if not (start := config.train.init_checkpoint):
        return None
    for folder in Path(start).expanduser().resolve().parents[:3]:
        if (folder / TOKENIZER).is_file():
            return folder / TOKENIZER
    raise UserError(
        f"The weights in {start} need the tokenizer that they were trained with, and none lies "
        "beside them. Check the path, or set tokenizer.vocab_path."
    )


def _provide_tokenizer(config: LanguageConfig, run: RunFolder) -> None:
    """Once the run has trained, its tokenizer stays. Before that, it follows the settings."""
    settings, own, recipe = config.tokenizer, run.path / TOKENIZER, run.path / "tokens/recipe"
    if run.has_started() or run.has_trained():
        named = Path(settings.vocab_path or own)
        if not own.is_file() or (named.is_file() and named.read_bytes() != own.read_bytes()):
            raise UserError(
                f"{run.path} holds a run with another tokenizer, or has lost its {TOKENIZER}. "
                "Choose another --workdir."
            )
        return
    outside, wanted = (
        _outside_tokenizer(config),
        digest([repr(settings), config.data.stamp("train")]),
    )
    if outside and outside.exists():
        Tokenizer(content := outside.read_bytes(), outside)
    elif not outside and own.exists() and (not recipe.exists() or recipe.read_text() == wanted):
        return  # Without a recipe, the user put it there.
    else:
        say(f"Training a tokenizer of {settings.size:,} pieces, for up to a minute or two.")
        content = train_tokenizer(config.data.lines("train"), settings)
        if outside:
            write_bytes(outside, content)
    write_text(recipe, wanted)
    write_bytes(own, content)


def prepare(config: LanguageConfig, run: RunFolder) -> None:
    _provide_tokenizer(config, run)
    tokenizer = load_tokenizer(run.path)
    for split in SPLITS:
        current = tokenised(config.data, split, tokenizer, run.path).path
        for file in current.parent.glob(f"{split}-*"):
            if file.stem != current.stem:
                file.unlink()
