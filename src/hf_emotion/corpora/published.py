"""What the readers of published corpora share: their file names say what each clip is."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..audio.files import audio_files
from .schema import Row


@dataclass(frozen=True)
class PublishedCorpus:
    """`describe` turns a match of `stem` into a row. A corpus with a `url` downloads itself."""

    name: str
    stem: str
    example: str
    describe: Callable[[re.Match[str]], Row]
    url: str | None = None
    checksum: str | None = None

    def rows(self, root: Path) -> dict[str, Row]:
        # Some copies hold each clip twice, or in several formats: the lossless one comes last and wins.
        files = sorted(audio_files(root), key=lambda path: path.suffix.lower() in (".wav", ".flac"))
        rows = {
            path.stem: {"audio": path.absolute(), "id": path.stem, **self.describe(match)}
            for path in files
            if (match := re.fullmatch(self.stem, path.stem))
        }
        if not rows:
            raise ValueError(f"{root} holds no {self.name} clips: expected files named like {self.example}.")
        return dict(sorted(rows.items()))
