"""Pooled features of a corpus's windows, computed once and kept on disk."""

import hashlib
import io
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm

from ..audio.degradation import random_conditions
from ..audio.reading import SAMPLING_RATE, AudioError, AudioSource, source_path, stream_audio
from ..audio.speech import find_speech
from ..models.speech_encoder.embedder import Embedder
from ..models.speech_encoder.modeling_speech_encoder import SpeechEncoder
from ..models.workers import Workers

FEATURE_VERSION = 1  # raise it with any change to windows, augmentation or pooling
MAX_CLIP_MINUTES = 30
CROP_SECONDS = (1.2, 3.0)


@dataclass(frozen=True)
class ClipFeatures:
    """`features` has a row, and `seconds` an entry, for each window. A clip without speech is one window."""

    features: np.ndarray
    seconds: np.ndarray
    has_speech: bool


def read_clip(source: AudioSource) -> np.ndarray:
    """Read a labelled clip whole."""
    blocks, samples = [], 0
    for block in stream_audio(source):
        blocks.append(block[0])
        samples += block.shape[1]
        if samples > MAX_CLIP_MINUTES * 60 * SAMPLING_RATE:
            raise AudioError(f"a labelled clip may last {MAX_CLIP_MINUTES} minutes; split it", source_path(source))
    return np.concatenate(blocks)


def clip_windows(samples: np.ndarray, copy: int = 0) -> tuple[list[np.ndarray], bool]:
    """A clip's windows, and whether they are speech. Copy 0 is the clip itself; the others are augmented."""
    found = [window.samples for window in find_speech(samples)]
    if not copy:
        return found or [samples], bool(found)
    rng = np.random.default_rng([copy, *hashlib.sha256(samples.tobytes()).digest()[:8]])
    windows = []
    for window in found or [samples]:
        # Cropping keeps a window's length, and so its corpus, from standing in for its emotion.
        length = min(int(rng.uniform(*CROP_SECONDS) * SAMPLING_RATE), len(window))
        start = rng.integers(len(window) - length + 1)
        windows.append(random_conditions(window[start : start + length], rng))
    return windows, bool(found)


class FeatureCache:
    """Keyed by the encoder's weights and each clip's samples, so an entry is never stale and a rerun resumes."""

    def __init__(self, encoder: SpeechEncoder, precision: str = "auto", folder: Path | None = None) -> None:
        self._embedder = Embedder(encoder, precision)
        digest = hashlib.sha256(repr((FEATURE_VERSION, encoder.layers, self._embedder.precision)).encode())
        for weight in encoder.state_dict().values():
            digest.update(weight.float().cpu().contiguous().numpy())
        folder = folder or cached_assets_path("hf_emotion", "features", "pooled")
        self.path = folder / f"{digest.hexdigest()[:32]}.sqlite"

    def features(self, sources: Sequence[AudioSource], copies: int = 0) -> Iterator[list[ClipFeatures] | AudioError]:
        """For each source, the clip and its augmented copies; or the reason why it cannot be read."""
        lock = threading.Lock()
        database = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE IF NOT EXISTS clips (key TEXT PRIMARY KEY, arrays BLOB)")

        def one_copy(samples: np.ndarray, copy: int) -> ClipFeatures:
            key = f"{hashlib.sha256(samples.tobytes()).hexdigest()}/{copy}"
            with lock:
                stored = database.execute("SELECT arrays FROM clips WHERE key = ?", (key,)).fetchone()
            if stored:
                return _from_arrays(np.load(io.BytesIO(stored[0])))
            windows, has_speech = clip_windows(samples, copy)
            seconds = np.array([len(window) / SAMPLING_RATE for window in windows])
            clip = ClipFeatures(np.stack([row for _, row in workers.map_windows(windows)]), seconds, has_speech)
            np.savez(buffer := io.BytesIO(), **vars(clip))
            with lock:
                database.execute("INSERT OR REPLACE INTO clips VALUES (?, ?)", (key, buffer.getvalue()))
            return clip

        def all_copies(source: AudioSource) -> list[ClipFeatures] | AudioError:
            try:
                samples = read_clip(source)
            except AudioError as error:
                return error
            return [one_copy(samples, copy) for copy in range(copies + 1)]

        with closing(database), Workers(self._embedder, self._embedder.device) as workers:
            clips = workers.map_recordings(all_copies, sources)
            yield from tqdm(clips, "Encoding", len(sources), unit="clip", disable=None)


def _from_arrays(arrays: Mapping[str, np.ndarray]) -> ClipFeatures:
    return ClipFeatures(arrays["features"], arrays["seconds"], bool(arrays["has_speech"]))
