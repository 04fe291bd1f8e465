"""From pooled features to emotions and ratings, and the loss that trains them."""

import torch
from torch import Tensor, nn

NO_LABEL = -100


class EmotionHeads(nn.Module):
    """Linear heads over features that are standardised with the training set's statistics."""

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, size: int, classes: int, ratings: int) -> None:
        super().__init__()
        self.register_buffer("feature_mean", torch.zeros(size))
        self.register_buffer("feature_scale", torch.ones(size))
        self.classifier = nn.Linear(size, classes)
        self.regressor = nn.Linear(size, ratings) if ratings else None

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor | None]:
        standard = ((features - self.feature_mean) / self.feature_scale).to(self.classifier.weight.dtype)
        return self.classifier(standard), None if self.regressor is None else self.regressor(standard)


def class_loss(logits: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """Cross-entropy, averaged over the rows that have a label."""
    losses = nn.functional.cross_entropy(logits.float(), labels, ignore_index=NO_LABEL, reduction="none")
    return (losses if weights is None else losses * weights).sum() / (labels != NO_LABEL).sum().clamp(min=1)


def ccc_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """1 - CCC over the batch, averaged over the columns that have two targets or more. NaN is no target."""
    known = ~targets.isnan()
    share = known / known.sum(0).clamp(min=1)
    x, y = predictions.float(), targets.nan_to_num()
    means = (share * x).sum(0) * (share * y).sum(0)
    # CCC = 2 (E[xy] - E[x]E[y]) / (E[x²] + E[y²] - 2 E[x]E[y])
    ccc = 2 * ((share * x * y).sum(0) - means) / ((share * (x * x + y * y)).sum(0) - 2 * means).clamp(min=1e-8)
    usable = known.sum(0) > 1
    return ((1 - ccc) * usable).sum() / usable.sum().clamp(min=1)
