"""Timelines, confusion matrices, attention and the space of audio and text. A file's suffix chooses the format."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import torch
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ..audio.reading import SAMPLING_RATE, AudioSource, read_audio
from ..models.bcnn.processing_bcnn import HOP_SAMPLES

COLOURS = {
    "angry": "#d55e00",
    "disgusted": "#009e73",
    "fearful": "#cc79a7",
    "happy": "#e6b800",
    "neutral": "#999999",
    "sad": "#0072b2",
}
MAX_TIMELINES = 50
MAX_ATTENTION_SECONDS = 30
Target = str | os.PathLike[str] | BinaryIO
_PLAIN_TEXT = {"text.parse_math": False}  # a "$" in a file name or label is no formula


@rc_context(_PLAIN_TEXT)  # type: ignore[arg-type]
def plot_timeline(results: Mapping[str, Any] | Sequence[Mapping[str, Any]], path: Target) -> None:
    """Draw one row per result of `return_timestamps=True`; a bar's height is its label's probability."""
    rows = [results] if isinstance(results, Mapping) else results
    if not 0 < len(rows) <= MAX_TIMELINES:
        raise ValueError(f"A plot holds 1 to {MAX_TIMELINES} timelines, not {len(rows)}.")
    labels = sorted({segment["label"] for row in rows for segment in row["segments"]} - {None})
    colours = {label: COLOURS.get(label, colormaps["tab20b"](4 * i % 19)) for i, label in enumerate(labels)}
    figure = Figure(figsize=(12, 1 + 1.3 * len(rows)), layout="constrained")
    for axes, row in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows, strict=True):
        segments = [segment for segment in row["segments"] if segment["label"] is not None]
        axes.bar(
            [segment["start"] for segment in segments],
            [segment["scores"][segment["label"]] for segment in segments],
            [segment["end"] - segment["start"] for segment in segments],
            align="edge",
            color=[colours[segment["label"]] for segment in segments],
        )
        title = [row.get("file"), f"channel {row['channel']}" if "channel" in row else None]
        axes.set_title(", ".join(filter(None, title)), loc="left", fontsize=10)
        axes.set(xlim=(0, row["duration"]), ylim=(0, 1), ylabel="probability")
    figure.supxlabel("seconds", fontsize=10)
    handles = [Patch(color=colour) for colour in colours.values()]
    figure.legend(handles, labels, loc="outside upper right", ncols=max(min(len(labels), 8), 1), frameon=False)
    figure.savefig(path, dpi=120)


@rc_context(_PLAIN_TEXT)  # type: ignore[arg-type]
def plot_confusion(scores: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Draw the `confusion` of an evaluation as percentages of each true class."""
    labels, counts = list(scores["recall"]), np.array(scores["confusion"])
    columns = [*labels, "other or none"] if counts[:, -1].any() else labels
    shares = 100 * counts[:, : len(columns)] / counts.sum(1, keepdims=True)
    figure = Figure(figsize=(2.5 + 0.55 * len(columns), 2 + 0.55 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for (row, column), share in np.ndenumerate(shares):
        axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="white" if share > 55 else "black")
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="predicted (% of each row)", ylabel="true", title=f"UAR {100 * scores['uar']:.1f}%")
    figure.savefig(path, dpi=120)


def plot_shared_space(audio: np.ndarray, text: np.ndarray, ratings: np.ndarray, path: str | os.PathLike[str]) -> None:
    """Draw paired embeddings on their first two principal components, coloured by valence and by arousal."""
    points = np.concatenate([audio, text])
    points = points - points.mean(0)
    clips, captions = np.split(points @ np.linalg.svd(points, full_matrices=False)[2][:2].T, 2)
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    for axes, name, values in zip(figure.subplots(1, 2), ("valence", "arousal"), ratings.T, strict=False):
        colours: dict[str, Any] = {"c": values, "cmap": "coolwarm", "vmin": 0, "vmax": 1}
        dots = axes.scatter(*clips.T, s=12, marker="o", label="recordings", **colours)
        axes.scatter(*captions.T, s=28, marker="^", label="captions", edgecolors="black", linewidths=0.4, **colours)
        axes.set(title=name, xticks=[], yticks=[])
        axes.legend(frameon=False)
    figure.colorbar(dots)
    figure.savefig(path, dpi=120)


@torch.inference_mode()
def plot_attention(model: Any, audio: AudioSource, path: Target) -> None:
    """Draw the attention that each moment of a clip's speech gets from a BCNN: by head, and over its spectrogram."""
    extractor, stride = model.encoder.feature_extractor, model.config.time_stride
    inputs = extractor(read_audio(audio, max_seconds=MAX_ATTENTION_SECONDS), SAMPLING_RATE, return_tensors="pt")
    log_mel = (inputs["input_features"][0] * torch.tensor(extractor.std) + torch.tensor(extractor.mean))[..., 0]
    weights = model.eval()(**inputs.to(model.device), output_attentions=True).attentions[0][0]
    received = weights.float().mean(1)[:, model.config.channels[-1] :].cpu().numpy()  # (heads, frames)
    step = HOP_SAMPLES / SAMPLING_RATE
    figure = Figure(figsize=(10, 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(1, 2))
    seconds = np.arange(received.shape[1] + 1) * stride * step
    above.pcolormesh(seconds, np.arange(len(received) + 1) + 0.5, received / received.max(1, keepdims=True))
    above.set(ylabel="head", yticks=range(1, len(received) + 1))
    below.pcolormesh(np.arange(len(log_mel) + 1) * step, np.arange(log_mel.shape[1] + 1), log_mel.T, cmap="gray_r")
    below.set(xlabel="seconds of speech", ylabel="mel band")
    over = below.twinx()
    over.stairs(received.mean(0), seconds, color=COLOURS["angry"], linewidth=2, baseline=None)
    over.set(ylabel="attention, mean of the heads", ylim=(0, None))
    figure.savefig(path, dpi=120)
