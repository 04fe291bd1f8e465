"""Cutting a recording into windows of speech: the units that a model scores."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .reading import SAMPLING_RATE, AudioError, AudioSource, source_name, stream_audio
from .voice_activity import FRAME_SAMPLES, VoiceActivity

# Lengths are in frames of 32 ms.
MAX_WINDOW_FRAMES = 312  # 10 s; longer speech is cut where it is least speech-like
MAX_PAUSE_FRAMES = 19  # a pause of 0.6 s ends a window
MIN_BURST_FRAMES = 3  # shorter bursts are clicks and the onsets of tones
MIN_SPEECH_FRAMES = 7  # a window needs one unbroken burst this long
MARGIN_FRAMES = 3
SPEECH_PROBABILITY = 0.3
EDGE_LEVEL = 0.01  # a window's ends are trimmed while they lie 40 dB below its peak


@dataclass(frozen=True)
class Window:
    """A stretch of one channel; `offset` counts samples from the start of the recording."""

    offset: int
    samples: np.ndarray

    @property
    def start(self) -> float:
        return self.offset / SAMPLING_RATE

    @property
    def end(self) -> float:
        return (self.offset + len(self.samples)) / SAMPLING_RATE


class SpeechFinder:
    """Finds the windows of one channel as its blocks arrive, holding only the audio that is still undecided."""

    def __init__(self, offset: int = 0) -> None:
        self._offset = offset
        self._activity = VoiceActivity()
        self._audio = np.zeros(0, np.float32)
        self._probabilities = np.zeros(0, np.float32)
        self._started = False

    def push(self, samples: np.ndarray) -> list[Window]:
        """Take the next block; return the windows that are now complete."""
        if not self._started:
            # Frames are counted from the first sound, so that padding with digital silence changes no score.
            sound = np.trim_zeros(samples, "f")
            self._offset += len(samples) - len(sound)
            self._started, samples = len(sound) > 0, sound
        self._audio = np.concatenate([self._audio, samples])
        return list(self._windows(self._activity.push(samples), last=False))

    def finish(self) -> list[Window]:
        """Return the windows that were still open at the end of the recording."""
        return list(self._windows(self._activity.push(self._audio[:0], last=True), last=True))

    def _windows(self, probabilities: np.ndarray, last: bool) -> Iterator[Window]:
        self._probabilities = np.concatenate([self._probabilities, probabilities])
        while len(voiced := _voiced_frames(self._probabilities, MIN_BURST_FRAMES)):
            pauses = np.flatnonzero(np.diff(voiced) > MAX_PAUSE_FRAMES)
            if len(pauses):
                voiced = voiced[: pauses[0] + 1]
            start, end = max(voiced[0] - MARGIN_FRAMES, 0), voiced[-1] + 1 + MARGIN_FRAMES
            ended = last or len(self._probabilities) > voiced[-1] + MAX_PAUSE_FRAMES + MIN_BURST_FRAMES
            if end - start > MAX_WINDOW_FRAMES:
                earliest = start + MAX_WINDOW_FRAMES // 2
                end = earliest + self._probabilities[earliest : start + MAX_WINDOW_FRAMES * 9 // 10].argmin()
            elif not ended:
                self._drop(start)
                return
            if len(_voiced_frames(self._probabilities[start:end], MIN_SPEECH_FRAMES)):
                yield self._cut(int(start) * FRAME_SAMPLES, int(end) * FRAME_SAMPLES)
            self._drop(end)
        self._drop(max(len(self._probabilities) - MIN_BURST_FRAMES - MARGIN_FRAMES, 0))

    def _cut(self, start: int, end: int) -> Window:
        level = np.abs(self._audio[start:end])
        loud = start + np.flatnonzero(level >= EDGE_LEVEL * level.max())
        return Window(self._offset + int(loud[0]), self._audio[loud[0] : loud[-1] + 1].copy())

    def _drop(self, frames: int) -> None:
        self._probabilities = self._probabilities[frames:]
        self._audio = self._audio[frames * FRAME_SAMPLES :]
        self._offset += int(frames) * FRAME_SAMPLES


def _voiced_frames(probabilities: np.ndarray, shortest: int) -> np.ndarray:
    bursts = np.flatnonzero(np.diff(probabilities > SPEECH_PROBABILITY, prepend=False, append=False)).reshape(-1, 2)
    return np.array([frame for a, b in bursts if b - a >= shortest for frame in range(a, b)], dtype=int)


def find_speech(samples: np.ndarray) -> list[Window]:
    """The windows of speech in one channel at 16 kHz. Silence, steady noise and tones have none."""
    finder = SpeechFinder()
    return finder.push(samples) + finder.finish()


class Recording:
    """The windows of a source, decoded as they are asked for. `duration` and `channels` are known afterwards.

    With `spans`, pairs of seconds in order of their start, speech is sought within each span alone.
    """

    def __init__(
        self, source: AudioSource, channel: int | str | None = None, spans: Sequence[tuple[float, float]] | None = None
    ) -> None:
        self._source, self._channel = source, channel
        self._spans = [(0, sys.maxsize)] if spans is None else [tuple(map(_to_samples, span)) for span in spans]
        self.duration = 0.0
        self.channels = 0

    def __iter__(self) -> Iterator[tuple[int, int, Window]]:
        """Yield the channel, the number of the span, and the window."""
        finders: dict[tuple[int, int], SpeechFinder] = {}
        position = started = 0
        for block in stream_audio(self._source, self._channel):
            self.channels, block_end = len(block), position + block.shape[1]
            while started < len(self._spans) and self._spans[started][0] < block_end:
                finders |= {(channel, started): SpeechFinder(self._spans[started][0]) for channel in range(len(block))}
                started += 1
            for (channel, span), finder in list(finders.items()):
                start, end = self._spans[span]
                windows = finder.push(block[channel, max(start - position, 0) : end - position])
                if end <= block_end:
                    windows += finders.pop((channel, span)).finish()
                yield from ((channel, span, window) for window in windows)
            position = block_end
        for (channel, span), finder in finders.items():
            yield from ((channel, span, window) for window in finder.finish())
        self.duration = position / SAMPLING_RATE
        if started < len(self._spans):
            raise AudioError(
                f"{source_name(self._source)}: it ends at {self.duration:.2f} s, but a segment starts at "
                f"{self._spans[started][0] / SAMPLING_RATE:.2f} s. Segments are in seconds."
            )


def _to_samples(seconds: float) -> int:
    return round(seconds * SAMPLING_RATE)
