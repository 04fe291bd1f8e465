"""Saving speech in the format that a file's name asks for."""

from pathlib import Path

import av
import numpy as np

CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "mp3", ".m4a": "aac"}


def check_output(path: Path) -> None:
    if path.suffix.lower() not in CODECS or not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}. Name a file in an existing folder that ends in {', '.join(CODECS)}.")


def write_audio(path: Path, samples: np.ndarray, rate: int) -> None:
    """Write one channel of samples from -1 to 1."""
    check_output(path)
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream(CODECS[path.suffix.lower()], rate=rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        container.mux(stream.encode(frame) + stream.encode(None))
