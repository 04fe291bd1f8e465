"""A BCNN that learns to give a teacher's scores, and the main directions of its features, for each window."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from ...models.bcnn.configuration_bcnn import BcnnConfig
from ...models.bcnn.modeling_bcnn import BcnnForAudioClassification
from ...models.bcnn.processing_bcnn import BcnnFeatureExtractor
from ...models.recognition_base.modeling_recognizer import Recognizer
from .baseline import MAX_WEIGHED_SECONDS
from .perturbation import perturb
from .ridge import solve_ridge

BASELINE_LAYERS = ("linear", "relative", "speech")
TAUGHT_SETTINGS = ("id2label", "label2id", "ratings", "has_baseline")
COMPONENTS = 96  # of the teacher's features
SAMPLE_WINDOWS = 8_000  # enough to find those components, or to fit a linear layer
RIDGE_PENALTY = 0.01
FEATURE_WEIGHT = 1.0  # of their loss, beside that of the scores
PERTURBATIONS = ("warp", "tilt")
BATCH_WINDOWS = 64
MAX_REPEATS = 4.0  # a window of a rare class is drawn about this often in an epoch, at most


@dataclass(frozen=True)
class Lesson:
    """One window: its spectrogram, the teacher's pooled features, and its length."""

    log_mel: np.ndarray
    features: np.ndarray
    seconds: float


class Targets:
    """Turns the teacher's features into what the student is to give, with a mean of 0 and a variance near 1.

    The scores are those that come before the speaker baseline, so the student can take over the teacher's network for
    that as it is. They alone say little about each window, and the features' principal components make up for that.
    """

    def __init__(self, teacher: Recognizer, lessons: Sequence[Lesson]) -> None:
        self._teacher = teacher
        sample = _features([lessons[row] for row in torch.randperm(len(lessons))[:SAMPLE_WINDOWS]])
        self.score_scale, self.score_mean = torch.std_mean(self._scores(sample), 0, correction=0)
        scale, self._mean = torch.std_mean(sample, 0, correction=0)
        scale.clamp_(min=1e-6)
        _, lengths, directions = torch.pca_lowrank((sample - self._mean) / scale, min(COMPONENTS, *sample.shape))
        # Halfway to whitening, so that the few largest components, which are mostly the room, do not take over.
        spreads = (lengths / len(sample) ** 0.5).clamp(min=1e-6)
        self._projection = directions / scale[:, None] / (spreads * spreads.mean()).sqrt()

    def __call__(self, lessons: Sequence[Lesson]) -> Tensor:
        blocks = []
        for features in _blocks(lessons):
            scores = (self._scores(features) - self.score_mean) / self.score_scale.clamp(min=1e-6)
            blocks.append(torch.cat([scores, (features - self._mean) @ self._projection], dim=1))
        return torch.cat(blocks)

    @torch.no_grad()
    def balancing_repeats(self, lessons: Sequence[Lesson]) -> Tensor:
        """Return how often to draw each lesson, so that the classes that the teacher gives them come up alike.

        Most speech is neutral, and a student that hears it as it comes calls too much of the rest neutral too.
        """
        teacher = self._teacher
        logits = torch.cat([teacher.heads(features.to(teacher.device))[0] for features in _blocks(lessons)])
        _, classes, counts = logits.argmax(1).cpu().unique(return_inverse=True, return_counts=True)
        return (counts.double().mean() / counts).clamp(max=MAX_REPEATS)[classes]

    @property
    def components(self) -> int:
        return self._projection.shape[1]

    @torch.no_grad()
    def _scores(self, features: Tensor) -> Tensor:
        heads = self._teacher.heads
        features = features.to(self._teacher.device)
        if self._teacher.config.has_baseline:
            parts = [heads.get_submodule(name)(heads.standardize(features)) for name in BASELINE_LAYERS]
        else:
            logits, ratings = heads(features)
            parts = [logits - logits.mean(1, keepdim=True), ratings]
        return torch.cat(parts, dim=1).float().cpu()


def _features(lessons: Sequence[Lesson]) -> Tensor:
    return torch.from_numpy(np.stack([lesson.features for lesson in lessons]))


def _blocks(lessons: Sequence[Lesson]) -> Iterator[Tensor]:
    return map(_features, batched(lessons, BATCH_WINDOWS, strict=False))


class Lessons(torch.utils.data.Dataset):
    """The student's inputs and targets.

    Args:
        perturbed: change the voice and the microphone a little each time.
        balanced: draw the teacher's classes alike. An index then stands for a share of the draws, not for one lesson.
    """

    def __init__(
        self,
        lessons: Sequence[Lesson],
        targets: Targets,
        extractor: BcnnFeatureExtractor,
        perturbed: bool = False,
        balanced: bool = False,
    ) -> None:
        self._ends = targets.balancing_repeats(lessons).cumsum(0) if balanced else None
        self._log_mels = [lesson.log_mel for lesson in lessons]
        self._targets = targets(lessons)
        weights = torch.tensor([float(lesson.seconds) for lesson in lessons]).clamp(max=MAX_WEIGHED_SECONDS)
        self._weights = weights / weights.mean()
        self._extractor = extractor
        self._perturbations = PERTURBATIONS if perturbed else ()

    def __len__(self) -> int:
        return len(self._log_mels)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        if self._ends is not None:
            place = (index + torch.rand(()).item()) / len(self) * self._ends[-1]
            index = int(torch.searchsorted(self._ends, place))
        log_mel = perturb(torch.from_numpy(self._log_mels[index]).float(), self._perturbations)
        features = self._extractor.features(log_mel)
        return {"input_features": features, "targets": self._targets[index], "weights": self._weights[index]}


def collate_lessons(rows: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Lay the windows end to end. Padding would more than double what passes between processes and to the device."""
    windows = [row["input_features"] for row in rows]
    batch = {name: torch.stack([row[name] for row in rows]) for name in ("targets", "weights")}
    return batch | {"frames": torch.cat(windows), "lengths": torch.tensor([len(window) for window in windows])}


class Student(nn.Module):
    """What `Trainer` trains: a BCNN with the teacher's labels, and linear layers from it to the targets.

    Args:
        base: the network to start from. Its heads are replaced.
    """

    def __init__(self, base: BcnnForAudioClassification, teacher: Recognizer, targets: Targets) -> None:
        super().__init__()
        config: BcnnConfig = base.config
        config.update({name: copy.copy(getattr(teacher.config, name)) for name in TAUGHT_SETTINGS})
        base.heads = base.new_heads()
        if config.has_baseline:
            base.heads.context = copy.deepcopy(teacher.heads.context).float()
            base.heads.get_parameter("logit_scale").data.copy_(teacher.heads.logit_scale)
        base.heads.requires_grad_(False)
        self.model = base
        self.scores = nn.Linear(config.embedding_size, len(targets.score_mean))
        self.components = nn.Linear(config.embedding_size, targets.components)
        self._targets = targets

    def forward(self, frames: Tensor, lengths: Tensor, targets: Tensor, weights: Tensor) -> dict[str, Tensor]:
        embeddings = self.model.encoder.encode(frames.split(lengths.tolist())).embeddings
        outputs = torch.cat([self.scores(self.model.heads.linear_inputs(embeddings)), self.components(embeddings)], 1)
        errors = weights @ (outputs.float() - targets).square() / len(weights)
        count = self.scores.out_features
        return {"loss": errors[:count].mean() + FEATURE_WEIGHT * errors[count:].mean()}

    @torch.no_grad()
    def fit_last_layers(self, lessons: Lessons) -> None:
        """Fit them to a trained network in closed form, so that their errors do not undo what it has learned."""
        rows = [lessons[int(row)] for row in torch.randperm(len(lessons))[:SAMPLE_WINDOWS]]
        encoder = self.model.eval().encoder
        batches = batched(rows, BATCH_WINDOWS, strict=False)
        inputs = ([row["input_features"].to(self.model.device) for row in batch] for batch in batches)
        embeddings = torch.cat([encoder.encode(features).embeddings for features in inputs])
        weights, targets = (torch.stack([row[name] for row in rows]) for name in ("weights", "targets"))
        scores, components = targets.split([self.scores.out_features, self.components.out_features], dim=1)
        for layer, features, wanted in (
            (self.scores, self.model.heads.linear_inputs(embeddings), scores),
            (self.components, embeddings, components),
        ):
            [solution] = solve_ridge(features.cpu(), wanted, weights, [RIDGE_PENALTY])
            layer.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})

    @torch.no_grad()
    def recognizer(self) -> BcnnForAudioClassification:
        """Write the layer that gives the scores into the BCNN's heads, on the teacher's scale, and return the BCNN."""
        scale, mean = (x.to(self.scores.weight) for x in (self._targets.score_scale, self._targets.score_mean))
        names = BASELINE_LAYERS if self.model.config.has_baseline else ("linear",)
        layers = [self.model.heads.get_submodule(name) for name in names]
        sizes = [layer.out_features for layer in layers]
        weights = (self.scores.weight * scale[:, None]).split(sizes)
        biases = (self.scores.bias * scale + mean).split(sizes)
        for layer, weight, bias in zip(layers, weights, biases, strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})
        return self.model.requires_grad_().eval()
