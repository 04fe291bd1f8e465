"""The embeddings of recordings: on disk between runs, and in memory for queries."""

import os
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

FORMAT = 1
SCHEMA = """CREATE TABLE IF NOT EXISTS recordings (
    model TEXT, path BLOB, stamp TEXT, spans BLOB, embeddings BLOB, PRIMARY KEY (model, path))"""

# (windows, 2) starts and ends in seconds, as float64, and (windows, width) embeddings, as float32.
Windows = tuple[np.ndarray, np.ndarray]


class EmbeddingStore:
    """One SQLite file. A recording is written whole as soon as it is done, under the model that embedded it."""

    def __init__(self, path: Path, model: str, width: int) -> None:
        self._model, self._width, self._lock = model, width, threading.Lock()
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            [(version,)] = self._database.execute("PRAGMA user_version")
            if version != FORMAT and self._database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise sqlite3.DatabaseError("it is another program's, or a later version's")
            for statement in ("synchronous = NORMAL", "journal_mode = WAL", f"user_version = {FORMAT}"):
                self._database.execute(f"PRAGMA {statement}")
            self._database.execute(SCHEMA)
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{path} cannot be used as an index ({error}). Name another file.") from error

    def stored(self, file: str) -> tuple[str, Windows | None]:
        """A file's present stamp, and its windows unless it is new or has changed."""
        status = Path(file).stat()
        # The time of the last change of status also gives away an edit that restored the time of modification.
        stamp = f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}"
        query = "SELECT spans, embeddings FROM recordings WHERE model = ? AND path = ? AND stamp = ?"
        with self._lock:
            row = self._database.execute(query, (self._model, _key(file), stamp)).fetchone()
        return stamp, row and (
            np.frombuffer(row[0], "<f8").reshape(-1, 2),
            np.frombuffer(row[1], "<f4").reshape(-1, self._width),
        )

    def put(self, file: str, stamp: str, windows: Windows) -> None:
        row = self._model, _key(file), stamp, windows[0].astype("<f8").tobytes(), windows[1].astype("<f4").tobytes()
        with self._lock:
            self._database.execute("INSERT OR REPLACE INTO recordings VALUES (?, ?, ?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()


def _key(file: str) -> bytes:
    return os.fsencode(os.path.abspath(file))  # noqa: PTH100 - resolving links would cost more than the lookup


class SearchIndex:
    """Every window of some recordings. `errors` are those that could not be read; `embedded` counts the new ones."""

    def __init__(
        self, model: str, files: Sequence[Any], windows: Sequence[Windows], errors: list[dict[str, Any]], embedded: int
    ) -> None:
        self.model, self.files, self.errors, self.embedded = model, files, errors, embedded
        self._owners = np.repeat(np.arange(len(files)), [len(spans) for spans, _ in windows])
        self._spans = np.concatenate([spans for spans, _ in windows] or [np.zeros((0, 2))])
        self._embeddings = torch.from_numpy(np.concatenate([rows for _, rows in windows] or [np.zeros((0, 0))]))

    def __len__(self) -> int:
        return len(self.files)

    def nearest(self, query: Tensor, top_k: int) -> list[dict[str, Any]]:
        """The recordings whose best window is most like `query`. One without speech is never a hit."""
        if not len(self._owners):
            return []
        scores, count = self._embeddings @ query, top_k
        while True:
            count = min(4 * count, len(scores))
            hits: dict[int, tuple[float, ...]] = {}
            for score, window in zip(*(part.tolist() for part in scores.topk(count)), strict=True):
                hits.setdefault(self._owners[window], (score, *self._spans[window].round(3).tolist()))
            if len(hits) >= top_k or count == len(scores):
                best = list(hits.items())[:top_k]
                return [{"file": self.files[owner], "score": s, "start": a, "end": b} for owner, (s, a, b) in best]
