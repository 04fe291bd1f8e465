"""From a corpus to a trained recogniser."""

import copy
import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from datasets import Dataset
from transformers import set_seed

from ..audio.reading import AudioError
from ..corpora.splits import column, hold_out, speaker_groups, split_corpus
from ..emotions import RATINGS
from ..evaluation.report import score_results
from ..models.classifier.heads import NO_LABEL
from ..models.classifier.modeling_emotion_encoder import EmotionEncoderForAudioClassification as Recognizer
from ..models.classifier.verdict import Verdict, score_windows
from ..tables import parse_number
from .features import ClipFeatures, FeatureCache
from .outputs import RUN_FOLDER, publish, require_no_model
from .recipe import Recipe
from .ridge import Examples, fit_linear
from .tuning import ClipDataset, tune

logger = logging.getLogger(__name__)


class RecognizerTraining:
    """Encodes a corpus once, then fits and tests models on any of its rows. Unreadable clips are left out of both."""

    def __init__(self, corpus: Dataset, recipe: Recipe) -> None:
        self.corpus, self.recipe = corpus, recipe
        emotions = column(corpus, "emotion")
        classes = sorted(set(emotions) - {None})
        if len(classes) < 2:
            raise ValueError(
                f"Training needs two emotions or more, in an 'emotion' or 'label' column; found {classes}."
            )
        ratings = {name: column(corpus, name).astype(float) for name in RATINGS}
        ratings = {name: values for name, values in ratings.items() if np.isfinite(values).sum() > 1}
        self._labels = np.array([NO_LABEL if name is None else classes.index(name) for name in emotions])
        self._ratings = np.array(list(ratings.values()), np.float32).reshape(-1, len(corpus)).T
        self._weights = _corpus_weights(corpus)
        self._groups = speaker_groups(corpus)
        self._base = Recognizer.from_encoder_pretrained(recipe.encoder, classes, recipe.layers, list(ratings))
        self._base.to(PartialState().device)
        self._cache = FeatureCache(self._base.encoder, recipe.precision)
        self._clips: dict[int, list[ClipFeatures]] = {}
        self.errors: dict[int, AudioError] = {}

    def fingerprint(self, rows: np.ndarray) -> str:
        """Names the training on `rows`, so that a run resumes only from its own checkpoints."""
        rows = self._encode(rows, self.recipe.augment)
        digest = hashlib.sha256(repr(self.recipe).encode())
        for array in (self._labels, self._ratings, self._weights, self._groups):
            digest.update(array[rows].tobytes())
        for row in rows:
            digest.update(self._clips[row][0].features[0, :16].tobytes())
        return digest.hexdigest()[:16]

    def fit(self, rows: np.ndarray, checkpoints: Path) -> Recognizer:
        """Train on `rows`. Every setting is chosen on speakers among them."""
        rows = rows[(self._labels[rows] != NO_LABEL) | np.isfinite(self._ratings[rows]).any(1)]
        rows, recipe = self._encode(rows, self.recipe.augment), self.recipe
        if len(set(self._labels[rows]) - {NO_LABEL}) < 2:
            raise ValueError("The readable training clips hold fewer than two emotions.")
        shared = {} if recipe.tunes_encoder else {id(self._base.encoder): self._base.encoder}
        model = copy.deepcopy(self._base, shared)
        heads, checkpoints = model.heads, checkpoints / self.fingerprint(rows)
        set_seed(recipe.seed)
        heads.hidden.reset_parameters()
        heads.scale_outputs(0)
        if recipe.tuning == "ridge":
            heads.load_state_dict(fit_linear(self._examples(rows, recipe.augment), heads.classes), strict=False)
            return model
        held_out = hold_out(self.corpus, rows, recipe.seed, or_clips=True)
        rest = np.setdiff1d(rows, held_out)
        linear = fit_linear(self._examples(rest if recipe.tunes_encoder else rows, recipe.augment), heads.classes)
        if recipe.tunes_encoder:
            heads.load_state_dict(linear, strict=False)
            return tune(model, self._audio(rest, recipe.augment > 0), self._audio(held_out, False), recipe, checkpoints)
        # The network learns without the linear map. Their errors then differ, and their mean beats both.
        heads.load_state_dict({name: linear[name] for name in ("feature_mean", "feature_scale")}, strict=False)
        heads.output.reset_parameters()
        heads.linear.requires_grad_(False)
        examples = self._examples(rest, recipe.augment), self._examples(held_out, 0)
        tune(model.without_encoder(), *examples, recipe, checkpoints)
        heads.requires_grad_().load_state_dict(linear, strict=False)
        heads.scale_outputs(1 / 2)
        return model

    def predict(self, model: Recognizer, rows: np.ndarray) -> list[dict[str, Any]]:
        """What the pipeline would say of each row."""
        readable = self._encode(rows, 0)
        clips: dict[int, Any] = self._clips
        if self.recipe.tunes_encoder:
            with TemporaryDirectory() as folder:  # a tuned encoder's features are of no later use
                cache = FeatureCache(model.encoder, self.recipe.precision, Path(folder))
                clips = dict(zip(readable, cache.features(self._sources(readable)), strict=True))
        return [{"error": str(self.errors[r])} if r in self.errors else _predict(model, clips[r][0]) for r in rows]

    def _sources(self, rows: Sequence[int] | np.ndarray) -> Dataset:
        return self.corpus.select_columns("audio").select(rows)

    def _encode(self, rows: np.ndarray, copies: int) -> np.ndarray:
        """Make sure of the features of `rows`; return those that can be read."""
        if new := [row for row in rows if row not in self.errors and len(self._clips.get(row, ())) <= copies]:
            for row, clip in zip(new, self._cache.features(self._sources(new), copies), strict=True):
                if isinstance(clip, AudioError):
                    logger.warning("Skipped %s", clip)
                    self.errors[row] = clip
                else:
                    self._clips[row] = clip
        return np.array([row for row in rows if row not in self.errors], int)

    def _balanced_weights(self, rows: np.ndarray) -> np.ndarray:
        """Each emotion gets the same total weight, and the mean weight is 1."""
        classes = np.unique(self._labels[rows], return_inverse=True)[1]
        weights = self._weights[rows] / np.bincount(classes, self._weights[rows])[classes]
        return weights / weights.mean()

    def _examples(self, rows: np.ndarray, copies: int) -> Examples:
        clips = [self._clips[row][: copies + 1] for row in rows]
        # A clip's weight is divided among its copies, and among their windows by length.
        shares = [np.concatenate([clip.seconds / clip.seconds.sum() for clip in versions]) for versions in clips]
        owners = np.repeat(rows, [len(share) for share in shares])
        weights = np.concatenate([w * share for w, share in zip(self._balanced_weights(rows), shares, strict=True)])
        return Examples(
            features=torch.from_numpy(np.concatenate([clip.features for versions in clips for clip in versions])),
            labels=torch.from_numpy(self._labels[owners]),
            ratings=torch.from_numpy(self._ratings[owners]),
            weights=torch.from_numpy(weights / weights.mean()).float(),
            groups=torch.from_numpy(self._groups[owners]),
        )

    def _audio(self, rows: np.ndarray, augment: bool) -> ClipDataset:
        weights = self._balanced_weights(rows).astype(np.float32)
        columns = zip(self._labels[rows], self._ratings[rows], weights, strict=True)
        names = ("labels", "ratings", "sample_weights")
        targets = [dict(zip(names, map(torch.tensor, values), strict=True)) for values in columns]
        return ClipDataset(self._sources(rows), targets, augment)


def _corpus_weights(corpus: Dataset) -> np.ndarray:
    if "sample_weight" not in corpus.column_names:
        return np.ones(len(corpus))
    weights = np.array([parse_number(value, "A sample_weight") for value in column(corpus, "sample_weight")])
    if weights.min() <= 0:
        raise ValueError(f"Every sample_weight must be above 0; found {weights.min():g}.")
    return weights


def _predict(model: Recognizer, clip: ClipFeatures) -> dict[str, Any]:
    verdict = Verdict(model)
    if clip.has_speech:
        for window, seconds in zip(score_windows(model, clip.features), clip.seconds, strict=True):
            verdict.add(window, seconds)
    return verdict.result()


def train_recognizer(
    corpus: Dataset,
    output_dir: str | os.PathLike[str],
    recipe: Recipe | None = None,
    *,
    heads_only: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train on the corpus's training speakers, save the model, and return its scores on the validation speakers.

    Rows in the split "test" are left alone. An interrupted run resumes when it is called again.
    """
    output, recipe = Path(output_dir), recipe or Recipe()
    if not overwrite:
        require_no_model(output)
    if heads_only and recipe.tunes_encoder:
        raise ValueError(f"Tuning {recipe.tuning!r} changes the encoder, so the heads cannot be saved alone.")
    splits = split_corpus(corpus, recipe.seed)
    scratch = output / RUN_FOLDER
    scratch.mkdir(parents=True, exist_ok=True)
    training = RecognizerTraining(corpus, recipe)
    model = training.fit(splits["train"], scratch)
    scores = score_results(corpus.select(splits["validation"]), training.predict(model, splits["validation"]))
    scores["skipped"] = [str(error) for error in training.errors.values()]
    if PartialState().is_main_process:
        publish(model, scores, scratch, heads_only)
    return scores
