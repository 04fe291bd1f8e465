"""Gradient training with the stock `Trainer`: the heads alone, LoRA, or the whole encoder."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainingArguments

from ..audio.reading import AudioSource
from ..models.classifier.modeling_emotion_encoder import EmotionEncoderForAudioClassification
from ..models.classifier.processing_emotion_encoder import EmotionEncoderFeatureExtractor
from .features import clip_windows, read_clip
from .outputs import last_checkpoint
from .recipe import Recipe
from .ridge import best_scale

AUGMENTED_SHARE = 0.5
HEAD_WEIGHT_DECAY = 0.5
TEMPERATURE_RANGE = (0.1, 3.0)


class ClipDataset(torch.utils.data.Dataset):
    """One window of each clip, drawn anew each epoch and, with `augment`, often degraded."""

    def __init__(self, sources: Sequence[AudioSource], targets: Sequence[dict[str, Tensor]], augment: bool) -> None:
        self._sources, self._targets, self._augment = sources, targets, augment

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: int) -> dict[str, Any]:
        degraded = self._augment and torch.rand(()).item() < AUGMENTED_SHARE
        windows, _ = clip_windows(read_clip(self._sources[index]), int(torch.randint(1, 2**31, ())) if degraded else 0)
        lengths = torch.tensor([float(len(window)) for window in windows])
        chosen = lengths.multinomial(1) if self._augment else lengths.argmax()
        return {"input_values": windows[int(chosen)], **self._targets[index]}


def collate(rows: list[dict[str, Any]]) -> dict[str, Tensor]:
    """Pad rows of audio into a batch."""
    batch = {name: torch.stack([row[name] for row in rows]) for name in rows[0] if name != "input_values"}
    clips = {"input_values": [row["input_values"] for row in rows]}
    return batch | dict(EmotionEncoderFeatureExtractor().pad(clips, return_tensors="pt"))


class _Progress(ProgressCallback):
    """The bar without the logs, which would go to standard output."""

    def on_prediction_step(self, *args: Any, **kwargs: Any) -> None:
        pass

    def on_log(self, *args: Any, **kwargs: Any) -> None:
        pass


def best_epoch_arguments(model: Any, folder: Path, epochs: float, batch_size: int, **options: Any) -> TrainingArguments:
    """Validate and save after each epoch, and end with the best one."""
    return TrainingArguments(
        output_dir=str(folder),
        num_train_epochs=epochs,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=batch_size,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        load_best_model_at_end=True,
        remove_unused_columns=False,
        use_cpu=model.device.type == "cpu",
        report_to="none",
        **options,
    )


def train_quietly(trainer: Trainer) -> None:
    """Train from the last checkpoint, if any, with standard output left to the results."""
    for callback in (ProgressCallback, PrinterCallback):
        trainer.remove_callback(callback)
    if sys.stderr.isatty():
        trainer.add_callback(_Progress)
    trainer.train(resume_from_checkpoint=last_checkpoint(trainer.args.output_dir))


def tune(
    model: EmotionEncoderForAudioClassification, train: Any, validation: Any, recipe: Recipe, checkpoints: Path
) -> EmotionEncoderForAudioClassification:
    """Train from the last checkpoint, if any; keep the epoch with the least validation loss, and calibrate it."""
    if recipe.tuning == "lora":
        targets = list(model.encoder.family.lora_targets)
        lora = LoraConfig(r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules=targets)
        lora.modules_to_save = ["heads"]
        model = get_peft_model(model, lora)
    arguments = best_epoch_arguments(
        model,
        checkpoints,
        **recipe.schedule,
        weight_decay=0.0 if recipe.tunes_encoder else HEAD_WEIGHT_DECAY,
        warmup_steps=0.1,
        label_names=["labels", "sample_weights"],
        dataloader_pin_memory=torch.cuda.is_available(),
        ddp_find_unused_parameters=recipe.tunes_encoder,
        seed=recipe.seed,
    )
    trainer = Trainer(model, arguments, collate if recipe.tunes_encoder else dict, train, validation)
    train_quietly(trainer)

    held_out = trainer.predict(validation, ignore_keys=["ratings", "embeddings"])
    logits, labels, weights = (torch.from_numpy(np.asarray(x)) for x in (held_out.predictions, *held_out.label_ids))
    model = model.merge_and_unload() if recipe.tuning == "lora" else model
    model.heads.scale_outputs(best_scale(logits, labels, weights, TEMPERATURE_RANGE)[1], slice(model.heads.classes))
    return model.eval()
