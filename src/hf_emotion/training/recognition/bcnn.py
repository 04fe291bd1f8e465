"""Training the BCNN, from scratch or from a trained one, on spectrograms that are computed once and held in memory."""

import copy
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from datasets import Dataset
from torch import Tensor
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR
from transformers import Trainer

from ...audio.reading import SAMPLING_RATE, AudioError
from ...features.recognition import ClipFeatures, clip_windows, map_clips
from ...features.workers import Workers
from ...models.auto import load_recognizer
from ...models.bcnn.configuration_bcnn import BcnnConfig
from ...models.bcnn.modeling_bcnn import BcnnForAudioClassification
from ...models.bcnn.processing_bcnn import BcnnFeatureExtractor, count_frames, pad_features
from ...models.recognition_base.configuration_recognizer import label_maps
from ...models.recognition_base.modeling_recognizer import Recognizer
from ...models.speech_encoder.clip_encoder import cut_pieces
from ..tuning import best_epoch_arguments, calibrate, train_quietly, trains_in_bfloat16
from .adaptation import adapt, with_labels
from .base import CorpusTraining
from .muon import Muon
from .perturbation import perturb
from .recipe import Recipe

EPOCH_DECAY = 0.99
WEIGHT_DECAY = 0.1
KEPT_WINDOWS = 4_000  # whose finished features are kept from epoch to epoch: under 1 GB
SETTLING_SHARE = 0.75  # until the cosine has fallen, a low loss on a few validation clips is luck


class Spectrograms(torch.utils.data.Dataset):
    """The features of one window of each clip, with its targets.

    For validation, `perturbations` is None and the longest window is used. For training it is a collection, which may
    be empty, and the augmented copy and the window are drawn anew in each epoch.
    """

    def __init__(
        self,
        clips: Sequence[list[ClipFeatures]],
        targets: Sequence[dict[str, Tensor]],
        extractor: BcnnFeatureExtractor,
        perturbations: Collection[str] | None = None,
    ) -> None:
        self._clips = clips
        self._targets = targets
        self._extractor = extractor
        self._perturbations = perturbations
        self._kept: dict[tuple[int, int, int], Tensor] = {}

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        copies = self._clips[index]
        if self._perturbations is None:
            number = 0
            window = int(copies[0].seconds.argmax())
        else:
            number = int(torch.randint(len(copies), ()))
            window = int(torch.from_numpy(copies[number].seconds).multinomial(1))
        if (features := self._kept.get((index, number, window))) is None:
            features = self._extractor.features(perturb(_windows(copies[number])[window], self._perturbations or ()))
            if not self._perturbations and len(self._kept) < KEPT_WINDOWS:
                self._kept[index, number, window] = features
        return {"input_features": features, **self._targets[index]}


def _windows(clip: ClipFeatures) -> tuple[Tensor, ...]:
    """Split a clip's spectrogram, which holds the frames of all its windows in a row."""
    return torch.from_numpy(clip.features).split([count_frames(round(s * SAMPLING_RATE)) for s in clip.seconds])


def _collate(rows: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    batch = {name: torch.stack([row[name] for row in rows]) for name in rows[0] if name != "input_features"}
    return batch | pad_features([row["input_features"] for row in rows])


def load_bcnn(name: str) -> BcnnForAudioClassification:
    """Load the BCNN that a training starts from."""
    model = load_recognizer(name)
    if not isinstance(model, BcnnForAudioClassification) or model.encoder.feature_extractor is None:
        raise ValueError(f"{name} is not a BCNN with its feature extractor. Start from one, such as default-tiny.")
    return model.float()


@torch.no_grad()
def embed_spectrograms(model: Recognizer, clip: ClipFeatures, log_mels: Iterable[Tensor]) -> ClipFeatures:
    """Return the clip with the BCNN's embedding of each of its windows as its features."""
    inputs = (model.encoder.feature_extractor.features(log_mel.to(model.device)) for log_mel in log_mels)
    embeddings = torch.cat([model.encoder.encode([features]).embeddings for features in inputs])
    return replace(clip, features=embeddings.float().cpu().numpy())


def _decay_each_epoch(model: Recognizer, rate: float, steps_per_epoch: int) -> tuple[AdamW, LambdaLR]:
    """Return the paper's optimiser and schedule, under which the learning rate falls by 1% an epoch."""
    optimizer = AdamW(model.parameters(), rate, weight_decay=0.0)
    return optimizer, LambdaLR(optimizer, lambda step: EPOCH_DECAY ** (step // steps_per_epoch))


class BcnnTraining(CorpusTraining):
    """Fits and tests BCNNs on the rows of a corpus, whose spectrograms it computes once."""

    def __init__(self, corpus: Dataset, recipe: Recipe) -> None:
        super().__init__(corpus, recipe)
        self._settings: dict[str, Any] = {"size": recipe.preset, "variant": recipe.variant, "ratings": self._rated}
        self._base = load_bcnn(recipe.base_model).to(PartialState().device) if recipe.base_model else None
        if self._base:
            self._keep_ratings_of(self._base)
        self._bands = (self._base.config if self._base else BcnnConfig.from_preset(**self._settings)).num_mel_bins
        self._bfloat16 = trains_in_bfloat16(recipe.precision)

    def _read(self, rows: list[int], copies: int) -> Iterator[list[ClipFeatures] | AudioError]:
        def spectrograms(samples: np.ndarray, copy: int) -> ClipFeatures:
            windows, has_speech = clip_windows(samples, copy)
            pieces = [piece for window in windows for piece in cut_pieces(torch.from_numpy(window))]
            frames = torch.cat([log_mel for _, log_mel in workers.map_windows(pieces)]).numpy()
            return ClipFeatures(frames, np.array([len(piece) / SAMPLING_RATE for piece in pieces]), has_speech)

        extractor = BcnnFeatureExtractor(self._bands)
        with Workers(lambda pieces: [extractor.log_mel(piece) for piece in pieces], torch.device("cpu")) as workers:
            yield from map_clips(workers, spectrograms, self._sources(rows), copies, shard=True)

    def _fit(self, rows: np.ndarray, validation: np.ndarray | None, checkpoints: Path) -> Recognizer:
        trainer = self.trainer(*self._divide(rows, validation), checkpoints)
        train_quietly(trainer)
        return calibrate(trainer)

    def trainer(self, rows: np.ndarray, validation: np.ndarray, checkpoints: Path) -> Trainer:
        """Return a `Trainer` that fits a network to `rows`. Rows without audio or a label are left out."""
        rows = self._usable(rows)
        validation = self._usable(validation)
        train = [self._clips[row] for row in rows]
        held_out = [self._clips[row] for row in validation]
        model = self._adapted(self._base, rows) if self._base else self._new_model(rows)
        extractor = model.encoder.feature_extractor
        schedule = self.recipe.schedule
        is_cosine = schedule.pop("decay") == "cosine"
        if is_cosine:
            schedule |= {"lr_scheduler_type": "cosine", "warmup_steps": 0.1}
            schedule["eval_delay"] = int(SETTLING_SHARE * schedule["epochs"])
        arguments = best_epoch_arguments(
            model,
            checkpoints,
            **schedule,
            bf16=self._bfloat16,
            label_names=["labels", "sample_weights"],
            dataloader_pin_memory=torch.cuda.is_available(),
            seed=self.recipe.seed,
        )
        datasets = (
            Spectrograms(train, self._targets(rows), extractor, self.recipe.perturb or ()),
            Spectrograms(held_out, self._targets(validation), extractor),
        )
        if is_cosine:
            optimizer = Muon(model.parameters(), arguments.learning_rate, WEIGHT_DECAY)
            return Trainer(model, arguments, _collate, *datasets, optimizers=(optimizer, None))
        steps = math.ceil(len(train) / (arguments.train_batch_size * arguments.world_size))
        optimizers = _decay_each_epoch(model, arguments.learning_rate, steps)
        return Trainer(model, arguments, _collate, *datasets, optimizers=optimizers)

    def _new_model(self, rows: np.ndarray) -> Recognizer:
        log_mels = (window for row in rows for window in _windows(self._clips[row][0]))
        config = BcnnConfig.from_preset(**self._settings, **label_maps(self._classes))
        model = BcnnForAudioClassification(config, BcnnFeatureExtractor(self._bands).fit_log_mels(log_mels))
        return model.to(PartialState().device)

    def _adapted(self, base: Recognizer, rows: np.ndarray) -> Recognizer:
        """Fit the heads first, so that their errors do not undo what the rest of the network has learned."""
        model, is_new = with_labels(copy.deepcopy(base), self._classes, self._rated)
        adapt(model, self._as_examples(rows, [[clip] for clip in self._embed(model, rows)]), len(rows), is_new)
        return model

    def _embed(self, model: Recognizer, rows: np.ndarray) -> list[ClipFeatures]:
        return [embed_spectrograms(model, self._clips[row][0], _windows(self._clips[row][0])) for row in rows]
