"""SentencePiece, with 0 for padding, 1 for unknown and 2 for the end of a line."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from data.examples import digest
from utils.config import Location, Positive, Section
from utils.errors import UserError, first_line

PADDING, UNKNOWN, EOS = 0, 1, 2
_SPACE = "\u2581"  # How SentencePiece writes a space.
_LONGEST_SENTENCE = 1000  # Characters. The trainer skips sentences of over 4,192 bytes.


class TokenizerConfig(Section):
    vocab_path: Location | None = None
    size: Annotated[Positive, Field(ge=4, le=1 << 20)] = 30_000
    training_characters: Positive = 10_000_000
    coverage: Annotated[float, Field(ge=0.98, le=1)] = 1.0
    lossless: bool = True  # No normalisation, and rare characters are spelt in bytes.


def _sentences(lines: Iterable[str], characters: int) -> Iterator[str]:
    for line in lines:
        text = line.removesuffix("\n")[:characters]
        yield from (text[i : i + _LONGEST_SENTENCE] for i in range(0, len(text), _LONGEST_SENTENCE))
        if not (characters := characters - len(text)):
            return


def train_tokenizer(lines: Iterable[str], config: TokenizerConfig) -> bytes:
    """A unigram model's file."""
    sentences = list(_sentences(lines, config.training_characters))
    if not any(map(str.strip, sentences)):
        raise UserError("The training text is blank. Check data.root.")
    exact: dict[str, Any] = {
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "add_dummy_prefix": False,
        "byte_fallback": True,
    }
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            vocab_size=config.size,
            character_coverage=config.coverage,
            pad_id=PADDING,
            unk_id=UNKNOWN,
            eos_id=EOS,
            bos_id=-1,
            minloglevel=2,
            **(exact if config.lossless else {}),
        )
    except (RuntimeError, ValueError) as error:
        if most := re.search(r"value <= (\d+)", str(error)):
            problem = (
                f"too large for this corpus. Set tokenizer.size={most[1]} or less, or add text"
            )
        elif least := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            problem = f"too small for this corpus's characters. Set it to {least[1]} or more"
        else:
            problem = f"not one that SentencePiece can train ({first_line(error)})"
        raise UserError(f"A vocabulary of {config.size:,} is {problem}.") from None
    return model.getvalue()


class Tokenizer:
    def __init__(self, content: bytes, origin: object) -> None:
        try:
            self._model = model = SentencePieceProcessor(model_proto=content)
            self.size: int = model.get_piece_size()
        except (RuntimeError, ValueError):
            self.size = 0
        if not self.size:
            raise UserError(f"{origin} is not a SentencePiece model. Check the path.")
        if (model.pad_id(), model.eos_id()) != (PADDING, EOS):
            raise UserError(
                f"{origin} has padding {model.pad_id()} and end-of-text {model.eos_id()}. Train it "
                "with pad_id=0 unk_id=1 eos_id=2 bos_id=-1, or leave tokenizer.vocab_path out."
            )
        self.fingerprint = digest([np.frombuffer(content, np.uint8)])
        self._is_lossless = model.is_byte(model.piece_to_id("<0x00>")) and model.decode(
            model.encode(" a  \ufb01")
        ) == " a  \ufb01"  # fmt: skip

    def _encode(self, text: str) -> list[int]:
        """SentencePiece would take a real U+2581 for a space, so that is spelt in bytes."""
        tokens: list[int] = []
        for number, part in enumerate(text.split(_SPACE) if self._is_lossless else [text]):
            if number:
                tokens += [self._model.piece_to_id(f"<0x{byte:02X}>") for byte in _SPACE.encode()]
            tokens += self._model.encode(part)
        return tokens

    def encode(self, text: str) -> list[int]:
        """Each line feed becomes EOS."""
        *lines, rest = text.split("\n")
        return [t for line in lines for t in (*self._encode(line), EOS)] + self._encode(rest)

    def decode(self, tokens: Sequence[int]) -> str:
        """Up to the first EOS, if there is one."""
        kept = list(tokens[: tokens.index(EOS)] if EOS in tokens else tokens)
        return str(self._model.decode(kept))

    def byte_lengths(self) -> NDArray[np.int64]:
        """The bytes of text that each token stands for."""
        model = self._model
        pieces = (model.id_to_piece(token).replace(_SPACE, " ") for token in range(self.size))
        lengths = np.array(
            [1 if model.is_byte(t) else len(p.encode()) for t, p in enumerate(pieces)]
        )
        # A space that the tokenizer puts before each line is counted in place of its line feed.
        adds_space = model.encode("a", out_type=str)[0].startswith(_SPACE)
        lengths[[PADDING, model.unk_id(), EOS]] = 0, 1, not adds_space
        return lengths
