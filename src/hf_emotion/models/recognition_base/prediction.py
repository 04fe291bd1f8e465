"""From the features of windows to the prediction for a recording, a speaker or a segment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .context import ContextNetwork
from .modeling_recognizer import Recognizer

MIN_PROBABILITY = 1e-300  # so that any subset of the classes can be renormalised


@dataclass(frozen=True, slots=True)
class WindowScore:
    """What a recogniser makes of one window.

    `is_speech` is false for music and other sounds that the voice-activity model let through. `voice` is the short
    vector that a `Baseline` works on; it is None for a model without a baseline. A caller that does not need
    `embedding` can drop it with `dataclasses.replace`.
    """

    probabilities: np.ndarray
    ratings: np.ndarray
    embedding: np.ndarray | None
    seconds: float
    is_speech: bool = True
    voice: np.ndarray | None = None


@torch.inference_mode()
def score_windows(model: Recognizer, features: np.ndarray, seconds: Sequence[float]) -> list[WindowScore]:
    """Score each row of pooled features on its own, without a baseline. `seconds` are the windows' lengths."""
    pooled = torch.from_numpy(features).to(model.device)
    if not model.config.has_baseline:
        rows = zip(*_as_scores(*model.heads(pooled)), features, seconds, strict=True)
        return [WindowScore(*row) for row in rows]
    voice, offsets, is_speech = model.heads.describe(pooled)
    scores = _as_scores(*model.heads.judge(voice, offsets, voice.new_tensor(seconds), None))
    kept = torch.cat([voice.flatten(1), offsets], dim=1).float().cpu().numpy()
    return [WindowScore(*row) for row in zip(*scores, features, seconds, is_speech.tolist(), kept, strict=True)]


def _as_scores(logits: Tensor, ratings: Tensor) -> tuple[np.ndarray, np.ndarray]:
    probabilities = logits.cpu().double().softmax(-1).clamp(min=MIN_PROBABILITY)
    return probabilities.numpy(), ratings.cpu().double().clamp(0, 1).numpy()


class Baseline:
    """One speaker's usual voice, kept as running sums. For a model without a baseline it changes nothing."""

    def __init__(self, model: Recognizer) -> None:
        self._model = model
        self._context = torch.zeros((), dtype=torch.float64)
        self._count = 0

    def add(self, window: WindowScore, ordinary: bool = False) -> Self:
        """Take in a window of this speaker. `ordinary` says that it is known to be their everyday voice."""
        if window.voice is not None:
            voice, _, seconds = self._unpack(window.voice, window.seconds)
            self._context = self._context + ContextNetwork.evidence(voice, seconds, ordinary)
            self._count += 1
        return self

    @torch.inference_mode()
    def adjust(self, window: WindowScore) -> WindowScore:
        """Score a window against the speaker's other windows. It must have been added first."""
        if window.voice is None or self._count == 1:
            return window
        voice, offsets, seconds = self._unpack(window.voice, window.seconds)
        others = self._context - ContextNetwork.evidence(voice, seconds)
        heads = self._model.heads
        inputs = (values.to(heads.linear.weight) for values in (voice, offsets, seconds, others))
        probabilities, ratings = _as_scores(*heads.judge(*inputs))
        return replace(window, probabilities=probabilities, ratings=ratings)

    def _unpack(self, kept: np.ndarray, seconds: float) -> tuple[Tensor, Tensor, Tensor]:
        """Return a window's voice, the linear term of its ratings, and its length."""
        values = torch.from_numpy(kept).double()
        size = 2 * self._model.heads.classes
        return values[:size].view(2, -1), values[size:], values.new_tensor(seconds)


def predict_speaker(model: Recognizer, clips: Sequence[Sequence[WindowScore]]) -> list[Prediction]:
    """Predict each of one speaker's clips from its windows, against the baseline of all of them."""
    speech = [[window for window in clip if window.is_speech] for clip in clips]
    baseline = Baseline(model)
    for window in chain.from_iterable(speech):
        baseline.add(window)
    predictions = [Prediction(model) for _ in clips]
    for prediction, clip in zip(predictions, speech, strict=True):
        for window in clip:
            prediction.add(baseline.adjust(window))
    return predictions


class Prediction:
    """The mean over windows, weighted by their length, in the memory of one window."""

    def __init__(self, model: Recognizer) -> None:
        self._config = model.config
        self._sums: dict[str, np.ndarray] = {}
        self.seconds = 0.0

    def add(self, window: WindowScore) -> Self:
        self.seconds += window.seconds
        for name in ("probabilities", "ratings", "embedding"):
            if (values := getattr(window, name)) is not None:
                self._sums[name] = self._sums.get(name, 0) + window.seconds * values.astype(float)
        return self

    def result(
        self, labels: Sequence[str] | None = None, min_confidence: float = 0.0, embedding: bool = False
    ) -> dict[str, Any]:
        """`label`, `scores` renormalised over `labels`, best first, and the ratings. Without speech, all are empty."""
        result: dict[str, Any] = {"label": None, "scores": {}, **dict.fromkeys(self._config.ratings)}
        mean = {name: values / self.seconds for name, values in self._sums.items()}
        if mean:
            scores = dict(zip(self._config.labels, mean["probabilities"].tolist(), strict=True))
            ranked = sorted(labels or scores, key=lambda label: -scores[label])
            total = sum(scores[label] for label in ranked)
            result["scores"] = {label: scores[label] / total for label in ranked}
            result["label"] = ranked[0] if result["scores"][ranked[0]] >= min_confidence else None
            result |= dict(zip(self._config.ratings, mean["ratings"].tolist(), strict=True))
        if embedding:
            result["embedding"] = mean["embedding"].astype(np.float32) if mean else None
        return result
