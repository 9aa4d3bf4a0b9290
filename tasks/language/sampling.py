"""From a prompt to text."""

from dataclasses import dataclass

from data.tokenizer import EOS, Tokenizer
from models.decoding import generate
from models.networks.language import LanguageModel
from tasks.language.settings import SamplingConfig
from utils.console import watched
from utils.errors import UserError
from utils.randomness import generator

_ROWS_PER_CALL = 32


@dataclass
class Writer:
    model: LanguageModel
    tokenizer: Tokenizer
    settings: SamplingConfig
    longest: int  # The longest row that the model was trained or evaluated on.
    reads_earlier_lines: bool

    def __post_init__(self) -> None:
        if self.settings.max_tokens > self.longest:
            raise UserError(f"This model reads at most {self.longest} tokens. Lower --max-tokens.")

    def encode(self, prompt: str) -> list[int]:
        prompt = prompt if self.reads_earlier_lines else prompt.rpartition("\n")[2]
        try:
            # A space belongs to the word after it, so one at the end would be a token of its own.
            tokens = self.tokenizer.encode(prompt.encode().decode().rstrip(" "))
        except UnicodeError:
            raise UserError(
                "The prompt is not valid text. Check the terminal's encoding."
            ) from None
        if len(tokens) >= (most := self.settings.max_tokens):
            more = f", or raise --max-tokens or sampling.max_tokens up to {self.longest}"
            raise UserError(
                f"The prompt is too long: it has {len(tokens):,} tokens, and a sample {most} in "
                f"all. Shorten it{more if len(tokens) < self.longest else ''}."
            )
        return tokens

    def write(self, prompt: str, count: int, seed: int) -> list[str]:
        """The prompt, continued to the end of its last line. A text does not depend on `count`."""
        tokens, settings, texts = self.encode(prompt), self.settings, []
        earlier, newline, _ = prompt.rpartition("\n")
        last_line = len(self.tokenizer.encode(earlier + newline)) * self.reads_earlier_lines
        for start in watched(range(0, count, _ROWS_PER_CALL), "sampling", "batch"):
            numbers = range(start, min(count, start + _ROWS_PER_CALL))
            rows = generate(
                self.model,
                tokens,
                [generator(seed, "sample", number) for number in numbers],
                length=settings.max_tokens,
                temperature=settings.temperature,
                top_k=settings.top_k,
                end=EOS,
            )
            texts += [
                earlier + newline + self.tokenizer.decode(r[last_line:]) for r in rows.tolist()
            ]
        return texts
