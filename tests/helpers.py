import json
from pathlib import Path

import av
import numpy as np

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "examples" / "sample.flac"
RATE = 16_000


def write_audio(target, samples, codec="pcm_s16le", rate=RATE, container=None, video=False):
    """Encode 16 kHz samples of shape (samples,) or (channels, samples)."""
    samples = np.ascontiguousarray(np.atleast_2d(samples), dtype=np.float32)
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(samples)]
    frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), format="flt", layout=layout)
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(str(target) if isinstance(target, Path) else target, "w", format=container) as file:
        pictures = file.add_stream("mpeg4", rate=1, width=16, height=16) if video else None
        sound = file.add_stream(codec, rate=rate, layout=layout)
        if pictures:
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            file.mux(pictures.encode(picture) + pictures.encode(None))
        file.mux(sound.encode(frame) + sound.encode(None))
    return target


def raw(samples, rate=RATE):
    return {"raw": samples, "sampling_rate": rate}


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
