"""A recording of any length as a series of windows of speech."""

import sys
from collections.abc import Iterator, Sequence

from .reading import SAMPLING_RATE, AudioError, AudioSource, source_path, stream_audio
from .segments import Segment
from .speech import SpeechFinder, Window


class Recording:
    """The windows of a source, decoded as they are asked for. `duration` and `channels` are known afterwards.

    With `segments`, in order of their start, speech is sought within each of them alone.
    """

    def __init__(
        self, source: AudioSource, channel: int | str | None = None, segments: Sequence[Segment] | None = None
    ) -> None:
        self.source, self._channel, self.segments = source, channel, segments
        self._spans = [(0, sys.maxsize)] if segments is None else [_to_samples(segment) for segment in segments]
        self.duration = 0.0
        self.channels = 0

    def __iter__(self) -> Iterator[tuple[int, int, Window]]:
        """Yield the channel, the number of the segment, and the window."""
        finders: dict[tuple[int, int], SpeechFinder] = {}
        position = started = 0
        for block in stream_audio(self.source, self._channel):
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
                f"it ends at {self.duration:.2f} s, but a segment starts at "
                f"{self._spans[started][0] / SAMPLING_RATE:.2f} s. Segments are in seconds.",
                source_path(self.source),
            )


def _to_samples(segment: Segment) -> tuple[int, int]:
    return round(segment.start * SAMPLING_RATE), round(segment.end * SAMPLING_RATE)
