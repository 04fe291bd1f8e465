"""From pooled features to emotions and ratings, and the loss that trains them."""

import torch
from torch import Tensor, nn

NO_LABEL = -100
FEATURE_DROPOUT, HIDDEN_DROPOUT = 0.5, 0.3


class EmotionHeads(nn.Module):
    """The sum of a linear map and a network with one hidden layer, over standardised features.

    Both give the classes' logits followed by the ratings.
    """

    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, size: int, hidden_size: int, classes: int, ratings: int) -> None:
        super().__init__()
        self.classes = classes
        self.register_buffer("feature_mean", torch.zeros(size))
        self.register_buffer("feature_scale", torch.ones(size))
        self.linear = nn.Linear(size, classes + ratings)
        self.hidden = nn.Linear(size, hidden_size)
        self.output = nn.Linear(hidden_size, classes + ratings)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        standard = ((features - self.feature_mean) / self.feature_scale).to(self.linear.weight.dtype)
        hidden = nn.functional.gelu(self.hidden(nn.functional.dropout(standard, FEATURE_DROPOUT, self.training)))
        outputs = self.linear(standard) + self.output(nn.functional.dropout(hidden, HIDDEN_DROPOUT, self.training))
        return outputs[:, : self.classes], outputs[:, self.classes :]

    def scale_outputs(self, factor: float, outputs: slice = slice(None)) -> None:
        for parameter in (*self.linear.parameters(), *self.output.parameters()):
            parameter.data[outputs] *= factor


def class_loss(logits: Tensor, labels: Tensor, weights: Tensor | None = None, smoothing: float = 0.0) -> Tensor:
    """Cross-entropy, averaged over the rows that have a label."""
    losses = nn.functional.cross_entropy(
        logits.float(), labels, ignore_index=NO_LABEL, reduction="none", label_smoothing=smoothing
    )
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
