"""The probability of speech in each 32 ms frame, from Silero VAD."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SAMPLES = 512
CONTEXT_SAMPLES = 64
GAIN_FRAMES = 62  # a frame's level is set by the loudest sample within this many frames (2 s) on either side
TARGET_PEAK = 0.5
LOWERED_PITCH = 2 / 3


def silero_path() -> str:
    """Found by path, because importing silero_vad sets torch to one thread for the whole process."""
    return str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx"))


@cache
def _session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(silero_path(), options, providers=["CPUExecutionProvider"])


class _Silero:
    """One pass of the network, whose memory carries over from call to call."""

    def __init__(self) -> None:
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        probabilities, self._hidden, self._cell = _session().run(
            ["speech_probs", "hn", "cn"], {"input": frames, "h": self._hidden, "c": self._cell}
        )
        return probabilities.reshape(-1)


def pitch_lowering(width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each sample of a stretched frame, the one to its left in the original, and how far past that it lies."""
    fraction, index = np.modf(width * (1 - LOWERED_PITCH) + np.arange(width, dtype=np.float32) * LOWERED_PITCH - 1)
    return index.astype(int), fraction


def _lower_pitch(frames: np.ndarray) -> np.ndarray:
    left, fraction = pitch_lowering(frames.shape[1])
    return frames[:, left] * (1 - fraction) + frames[:, left + 1] * fraction


class VoiceActivity:
    """Scores one channel, block after block, whatever its level."""

    def __init__(self) -> None:
        self._plain, self._lowered = _Silero(), _Silero()
        self._pending = np.zeros(CONTEXT_SAMPLES, np.float32)
        self._past_peaks = np.zeros(GAIN_FRAMES, np.float32)

    def push(self, samples: np.ndarray, last: bool = False) -> np.ndarray:
        """Return the probabilities of the next frames. They lag by two seconds until `last` flushes them."""
        audio = np.concatenate([self._pending, samples])
        if last:
            audio = np.pad(audio, (0, -(len(audio) - CONTEXT_SAMPLES) % FRAME_SAMPLES + GAIN_FRAMES * FRAME_SAMPLES))
        ready = max((len(audio) - CONTEXT_SAMPLES) // FRAME_SAMPLES - GAIN_FRAMES, 0)
        self._pending = audio[ready * FRAME_SAMPLES :]
        if not ready:
            return np.zeros(0, np.float32)
        frames = sliding_window_view(audio, CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
        peaks = np.concatenate([self._past_peaks, np.abs(frames).max(axis=1)])
        self._past_peaks = peaks[ready : ready + GAIN_FRAMES]
        level = sliding_window_view(peaks, 2 * GAIN_FRAMES + 1).max(axis=1, keepdims=True)
        levelled = frames[:ready] * (TARGET_PEAK / np.maximum(level, 1e-12))
        # Silero misses screamed speech, but hears it at a lower pitch. Squaring asks more of that second opinion.
        return np.maximum(self._plain(levelled), self._lowered(_lower_pitch(levelled)) ** 2)
