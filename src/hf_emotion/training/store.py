"""Arrays that are computed once and kept on disk, so that an interrupted run resumes."""

import io
import sqlite3
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np


class ArrayStore:
    """Named arrays under a key, in one file that threads and processes can share."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._database.execute("PRAGMA synchronous = NORMAL")
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("CREATE TABLE IF NOT EXISTS clips (key TEXT PRIMARY KEY, arrays BLOB)")

    def fetch(self, key: str, compute: Callable[[], Mapping[str, Any]]) -> Mapping[str, Any]:
        """The arrays under `key`, which `compute` makes if they are not there yet."""
        with self._lock:
            stored = self._database.execute("SELECT arrays FROM clips WHERE key = ?", (key,)).fetchone()
        if stored:
            return dict(np.load(io.BytesIO(stored[0])))
        arrays = compute()
        np.savez(buffer := io.BytesIO(), **arrays)
        with self._lock:
            self._database.execute("INSERT OR REPLACE INTO clips VALUES (?, ?)", (key, buffer.getvalue()))
        return arrays

    def close(self) -> None:
        self._database.close()
