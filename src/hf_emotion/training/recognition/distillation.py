"""Shrinking any recogniser into a BCNN, on recordings that need no labels."""

import hashlib
import logging
import os
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from accelerate import PartialState
from datasets import Dataset
from transformers import Trainer, set_seed

from ...audio.reading import AudioError, AudioSource
from ...audio.surroundings import Surroundings, other_sounds
from ...corpora.splits import column, given_splits, hold_out, speaker_groups, split_corpus
from ...corpora.terms import corpus_terms
from ...features.recognition import ClipFeatures, FeatureCache
from ...hub.runs import record_scores, record_training, training_run, weights_digest
from ...models.auto import load_recognizer
from ...models.bcnn.configuration_bcnn import BcnnConfig
from ...models.bcnn.modeling_bcnn import BcnnForAudioClassification
from ...models.bcnn.processing_bcnn import BcnnFeatureExtractor
from ...models.recognition_base.modeling_recognizer import Recognizer
from ...models.speech_encoder.clip_encoder import MAX_PIECE_SAMPLES
from ...utils.files import PathLike
from ..outputs import TrainingRun
from ..tuning import best_epoch_arguments, train_quietly, trains_in_bfloat16
from .base import predict_clip
from .bcnn import embed_spectrograms, load_bcnn
from .muon import Muon
from .recipe import DistillationRecipe, describe_settings
from .student import Lesson, Lessons, Student, Targets, collate_lessons

logger = logging.getLogger(__name__)

CLIPS_PER_PIECE = 50  # a piece of synthetic music is added for this many clips, if the teacher has a test for speech
MIN_PIECES = 20
STATISTICS_WINDOWS = 2_000  # about this many set a new feature extractor's mean and deviation
WEIGHT_DECAY = 0.02
WARMUP_SHARE = 0.02
GPU_LOADERS = 5  # this many processes prepare windows as fast as a GPU learns from them


def distill_recognizer(
    teacher: PathLike | Recognizer,
    corpus: Dataset,
    output_dir: PathLike,
    recipe: DistillationRecipe | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a BCNN to give what `teacher` gives, save it, and return how far the two agree on held-out speakers.

    The student gets the teacher's labels and ratings, and its speaker baseline if it has one. Rows in the split "test"
    are left alone. An interrupted run resumes when it is called again.

    Args:
        teacher: a recogniser, or anything that `load_recognizer` takes.
        corpus: the result of `load_corpus`. Its labels, if it has any, are not used.
        output_dir: the folder in which to save the model and `validation.json`.
        recipe: how to train. The default is `DistillationRecipe()`.
        overwrite: replace a model that is already in `output_dir`.

    Returns:
        `agreement` is the share of the validation clips to which both give the same label, and `distance` the mean
        share of the probability that they put on different classes. `clips` and `speakers` count the validation's,
        and `skipped` has a message for each unreadable clip.

    Example:
        scores = distill_recognizer("my-model", load_corpus("calls/", labelled=False), "my-tiny")
    """
    recipe = recipe or DistillationRecipe()
    run = TrainingRun(output_dir, overwrite, [getattr(teacher, "name_or_path", teacher), recipe.base_model])
    rows, validation = _divide(corpus, recipe.seed)
    distillation = Distillation(teacher if isinstance(teacher, Recognizer) else load_recognizer(teacher), recipe)
    train, held_out = (distillation.read_speech(corpus.select(part)) for part in (rows, validation))
    if not train or not held_out:
        raise ValueError("Distillation needs speech to train on and speech to validate on, and found too little.")
    originals = [clip[0] for clip in held_out]
    model = distillation.fit(list(chain(*train, *distillation.read_sounds(len(train)))), originals, run)

    settings = {name: getattr(recipe, name) for name in ("epochs", "batch_size", "augment", "balance", "seed")}
    step = f"Distilled on {len(train)} clips; {describe_settings(settings | {'learning_rate': recipe.rate})}."
    record_training(model, [*training_run(distillation.teacher)["corpora"], *corpus_terms(corpus)], step)
    groups = speaker_groups(corpus)
    speakers = set(column(corpus, "speaker")[validation[~np.isin(groups[validation], groups[rows])]]) - {None}
    scores = distillation.compare(model, originals) | {"speakers": len(speakers), "skipped": distillation.skipped}
    if PartialState().is_main_process:
        record_scores(model, scores, "validation", f"On {scores['clips']} clips that it was not trained on.")
        run.save(model, scores)
    return scores


def _divide(corpus: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that train and those that validate."""
    given = given_splits(corpus)
    if (given != "train").any():
        splits = split_corpus(corpus, seed)
        return splits["train"], splits["validation"]
    if len(corpus) < 2:
        raise ValueError("Distillation needs two recordings or more, because it validates on some of them.")
    validation = hold_out(corpus, np.arange(len(corpus)), seed, or_clips=True)
    return np.setdiff1d(np.arange(len(corpus)), validation), validation


class Distillation:
    """The teacher runs on each window once, and its features are kept on disk. The spectrograms are held in memory."""

    def __init__(self, teacher: Recognizer, recipe: DistillationRecipe) -> None:
        set_seed(recipe.seed)
        self.teacher = teacher.to(PartialState().device).eval()
        self.skipped: list[str] = []
        self._recipe = recipe
        if recipe.start:
            self._base = load_bcnn(recipe.start)
        else:
            config = BcnnConfig.from_preset(str(recipe.preset), recipe.variant, dropout=0.0)
            self._base = BcnnForAudioClassification(config, BcnnFeatureExtractor(config.num_mel_bins))
        self._extractor = cast(BcnnFeatureExtractor, self._base.encoder.feature_extractor)
        self._surroundings = Surroundings.from_folders(recipe.rooms, recipe.noises)
        self._cache = FeatureCache(teacher.encoder, surroundings=self._surroundings)

    def read_speech(self, corpus: Dataset) -> list[list[ClipFeatures]]:
        """Return each clip in which speech is found, followed by its augmented copies."""
        return [copies for copies in self._read(corpus.select_columns("audio")) if copies[0].has_speech]

    def read_sounds(self, clips: int) -> list[list[ClipFeatures]]:
        """Return music and noises in proportion to `clips`, from which a student learns a teacher's test for speech."""
        if not self.teacher.config.has_baseline:
            return []
        pieces = max(clips // CLIPS_PER_PIECE, MIN_PIECES)
        return self._read(other_sounds(self._surroundings, pieces, self._recipe.seed))

    def fit(self, clips: Sequence[ClipFeatures], held_out: Sequence[ClipFeatures], run: TrainingRun) -> Recognizer:
        recipe = self._recipe
        set_seed(recipe.seed)
        lessons = _lessons(clips)
        if not recipe.start:
            sample = lessons[:: 1 + len(lessons) // STATISTICS_WINDOWS]
            self._extractor.fit_log_mels(torch.from_numpy(lesson.log_mel).float() for lesson in sample)
        heard = hashlib.sha256(b"".join(lesson.log_mel[0].tobytes() for lesson in lessons)).hexdigest()
        checkpoints = run.checkpoints(recipe, heard, weights_digest(self.teacher), weights_digest(self._base))
        targets = Targets(self.teacher, lessons)
        student = Student(self._base, self.teacher, targets).to(self.teacher.device)
        train = Lessons(lessons, targets, self._extractor, perturbed=True, balanced=recipe.balance)
        validation = Lessons(_lessons(held_out), targets, self._extractor)
        if recipe.start:
            student.fit_last_layers(train)
        train_quietly(self._trainer(student, train, validation, checkpoints))
        return student.recognizer()

    def compare(self, model: Recognizer, clips: Sequence[ClipFeatures]) -> dict[str, Any]:
        """Score the student's results against the teacher's, on the clips to which the teacher gives a label."""
        same, distances = [], []
        for clip in clips:
            if (wanted := predict_clip(self.teacher, clip))["label"] is None:
                continue
            log_mels = [torch.from_numpy(log_mel).float() for log_mel in clip.kept]
            found = predict_clip(model, embed_spectrograms(model, clip, log_mels))
            same.append(found["label"] == wanted["label"])
            distances.append(1 - sum(min(p, wanted["scores"][label]) for label, p in found["scores"].items()))
        agreement, distance = (float(np.mean(values)) if values else None for values in (same, distances))
        return {"agreement": agreement, "distance": distance, "clips": len(same)}

    def _read(self, sources: Sequence[AudioSource]) -> list[list[ClipFeatures]]:
        def log_mel(window: np.ndarray) -> np.ndarray:
            return self._extractor.log_mel(torch.from_numpy(window[:MAX_PIECE_SAMPLES])).half().numpy()

        clips = []
        for copies in self._cache.features(sources, self._recipe.augment, shard=True, keep=log_mel):
            if isinstance(copies, AudioError):
                logger.warning("Skipped %s", copies)
                self.skipped.append(str(copies))
            else:
                clips.append(copies)
        return clips

    def _trainer(self, student: Student, train: Lessons, validation: Lessons, checkpoints: Path) -> Trainer:
        recipe = self._recipe
        is_cuda = student.model.device.type == "cuda"
        # A loader is forked, which is safe only on Linux. Started in another way, each would copy every spectrogram.
        loaders = min(GPU_LOADERS, (os.process_cpu_count() or 1) - 1) if is_cuda and sys.platform == "linux" else 0
        arguments = best_epoch_arguments(
            student.model,
            checkpoints,
            recipe.epochs,
            recipe.batch_size,
            warmup_steps=WARMUP_SHARE,
            bf16=trains_in_bfloat16("auto"),
            label_names=["targets"],
            dataloader_pin_memory=is_cuda,
            dataloader_num_workers=loaders,
            dataloader_persistent_workers=loaders > 0,
            dataloader_multiprocessing_context="fork" if loaders else None,
            seed=recipe.seed,
        )
        optimizer = Muon(student.parameters(), recipe.rate, WEIGHT_DECAY)
        return Trainer(student, arguments, collate_lessons, train, validation, optimizers=(optimizer, None))


def _lessons(clips: Iterable[ClipFeatures]) -> list[Lesson]:
    return [Lesson(*window) for clip in clips for window in zip(clip.kept, clip.features, clip.seconds, strict=True)]
