"""The one audio reader: any source in, float32 at 16 kHz out, a block at a time."""

import io
import math
import os
from collections.abc import Iterator, Mapping
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import Any

import av
import numpy as np

SAMPLING_RATE = 16_000
BLOCK_SECONDS = 10
MIN_SECONDS = 0.1
MIN_RATE_HZ, MAX_RATE_HZ = 2_000, 768_000
MAX_CHANNELS = 64

# A path, encoded bytes, {"raw" or "array", "sampling_rate"}, a `datasets` row or cell, or a torchcodec decoder.
AudioSource = Any


class AudioError(ValueError):
    """A recording cannot be used. The message names the recording and the cause."""

    def __init__(self, cause: str, file: str | None = None) -> None:
        super().__init__(cause, file)
        self.cause, self.file = cause, file

    def __str__(self) -> str:
        return f"{self.file or 'audio in memory'}: {self.cause}"


def source_path(source: AudioSource) -> str | None:
    """The name of a recording's file, if it has one."""
    source = _unwrap(source)
    if isinstance(source, Mapping):
        source = source.get("path") or source
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def check_channel(channel: object) -> None:
    if not (channel in (None, "each") or (isinstance(channel, int) and channel >= 0)):
        raise ValueError(f'Unknown channel {channel!r}. Use a number from 0, "each", or leave it out to mix them.')


def stream_audio(
    source: AudioSource, channel: int | str | None = None, rate: int = SAMPLING_RATE
) -> Iterator[np.ndarray]:
    """Yield blocks of shape (channels, samples) at `rate`, so that a recording of any length fits in memory.

    `channel` is None for the mean of all channels, a number from 0 for one of them, or "each" for all.
    """
    check_channel(channel)
    samples = 0
    try:
        for block in _resample(_frames(_unwrap(source)), rate):
            if not np.isfinite(block).all():
                raise AudioError("it holds NaN or infinite samples")
            samples += block.shape[1]
            yield _pick_channel(block, channel)
        if samples == 0:
            raise AudioError("it is empty")
        if samples < MIN_SECONDS * rate:
            raise AudioError(f"it is too short: {samples / rate:.3f} s, and the least is {MIN_SECONDS} s")
    except av.FFmpegError as error:
        cause = f"it is damaged after {samples / rate:.0f} s" if samples else "it cannot be decoded as audio"
        raise AudioError(f"{cause} ({error.strerror})", source_path(source)) from error
    except AudioError as error:
        raise AudioError(error.cause, source_path(source)) from None
    except (OSError, ValueError) as error:
        raise AudioError(getattr(error, "strerror", None) or str(error), source_path(source)) from error


def read_audio(
    source: AudioSource, channel: int | None = None, rate: int = SAMPLING_RATE, max_seconds: float = math.inf
) -> np.ndarray:
    """Read a whole recording as one float32 channel. One longer than `max_seconds` is refused, never cut."""
    blocks, samples = [], 0
    for block in stream_audio(source, channel, rate):
        blocks.append(block[0])
        samples += block.shape[1]
        if samples > max_seconds * rate:
            raise AudioError(
                f"it lasts over {max_seconds:g} s, the limit here; use a shorter clip", source_path(source)
            )
    return np.concatenate(blocks)


def _unwrap(source: AudioSource) -> AudioSource:
    return source["audio"] if isinstance(source, Mapping) and "audio" in source else source


def _frames(source: AudioSource) -> Iterator[av.AudioFrame]:
    if isinstance(source, str | os.PathLike | bytes | bytearray):
        return _decode(source)
    if hasattr(source, "get_all_samples"):  # a torchcodec decoder, recognised without importing torchcodec
        decoded = source.get_all_samples()
        return _array_frames(decoded.data, decoded.sample_rate)
    if isinstance(source, Mapping):
        for key in ("raw", "array"):
            if source.get(key) is not None:
                return _array_frames(source[key], source.get("sampling_rate"))
        for key in ("bytes", "path"):
            if source.get(key) is not None:
                return _decode(source[key])
    if hasattr(source, "__array__"):
        return _array_frames(source, None)
    raise AudioError(f'expected a path, bytes or {{"raw": samples, "sampling_rate": Hz}}, not {type(source).__name__}')


def _decode(source: str | os.PathLike[str] | bytes | bytearray) -> Iterator[av.AudioFrame]:
    file: str | io.BytesIO
    if isinstance(source, bytes | bytearray):
        file, empty = io.BytesIO(source), not source
    else:
        path = Path(source).absolute()  # FFmpeg would read a relative "name:rest" as a protocol
        file, empty = str(path), path.stat().st_size == 0 and path.is_file()
    if empty:
        return
    # The whitelist keeps a playlist that poses as a recording off the network.
    with av.open(file, "r", options={"protocol_whitelist": "file"}) as container:
        if not container.streams.audio:
            raise AudioError("it has no audio track")
        yield from container.decode(audio=0)


def _array_frames(array: Any, rate: Any) -> Iterator[av.AudioFrame]:
    if not isinstance(rate, Real):
        raise AudioError('an array needs its sampling rate: pass {"raw": samples, "sampling_rate": Hz}')
    samples = np.atleast_2d(np.asarray(array.detach().cpu() if hasattr(array, "detach") else array))
    if samples.size == 0:
        return
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T  # (samples, channels), whichever way it came
    if samples.ndim != 2 or samples.shape[1] > MAX_CHANNELS or samples.dtype.kind not in "fiu":
        raise AudioError(f"expected numbers in up to {MAX_CHANNELS} channels, found {samples.dtype} {samples.shape}")
    hertz = round(float(rate))
    _check_rate(hertz)
    for start in range(0, len(samples), BLOCK_SECONDS * hertz):
        block = _to_float(samples[start : start + BLOCK_SECONDS * hertz])
        frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), format="flt", layout=f"{block.shape[1]}c")
        frame.sample_rate, frame.time_base = hertz, Fraction(1, hertz)
        yield frame


def _to_float(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind != "f":
        half_range = 2.0 ** (8 * min(samples.itemsize, 4) - 1)  # no audio has 64 bits; a list of integers does
        samples = samples / half_range - (samples.dtype.kind == "u")
    return np.ascontiguousarray(samples, dtype=np.float32)


def _check_rate(hertz: int) -> None:
    if not MIN_RATE_HZ <= hertz <= MAX_RATE_HZ:
        raise AudioError(f"its sampling rate is {hertz} Hz; expected {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")


def _resample(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[np.ndarray]:
    # The channels stay apart here because FFmpeg's own downmix raises the level.
    resampler = av.AudioResampler(format="flt", rate=rate, frame_size=BLOCK_SECONDS * rate)

    def blocks(frame: av.AudioFrame | None) -> list[np.ndarray]:
        return [block.to_ndarray().reshape(block.samples, -1).T for block in resampler.resample(frame)]

    for frame in frames:
        _check_rate(frame.sample_rate)
        yield from blocks(frame)
    yield from blocks(None)


def _pick_channel(block: np.ndarray, channel: int | str | None) -> np.ndarray:
    if channel is None:
        return block.mean(axis=0, keepdims=True)
    if isinstance(channel, str):
        return block
    if channel >= len(block):
        raise AudioError(f"it has no channel {channel}; its channels are {list(range(len(block)))}")
    return block[channel : channel + 1]
