"""A temporal branch of residual convolutions, which takes the place of the LSTM and the attention."""

import torch
from torch import Tensor, nn

from .convolutions import ClipConv

KERNEL_FRAMES = 7
WIDENING = 2
POOLED_SIZE = 512


class ResidualBlock(ClipConv):
    """Filters each channel in time, mixes the channels in a wider layer, and adds the result to its input."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, (KERNEL_FRAMES, 1), (1, 1), groups=width)
        self.norm = nn.LayerNorm(width)
        self.widen = nn.Linear(width, WIDENING * width)
        self.narrow = nn.Linear(WIDENING * width, width)

    def forward(self, frames: Tensor, lengths: list[int]) -> Tensor:
        filtered, _ = self.convolve(frames[:, None], lengths)
        return frames + self.narrow(nn.functional.leaky_relu_(self.widen(self.norm(filtered[:, 0]))))


class ResidualBranch(nn.Module):
    """Turns (frames, inputs), with the clips end to end, into (clips, POOLED_SIZE)."""

    def __init__(self, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(nn.Linear(inputs, width), nn.LayerNorm(width))
        self.blocks = nn.ModuleList(ResidualBlock(width) for _ in range(layers))
        self.expansion = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, POOLED_SIZE), nn.LeakyReLU())

    def forward(self, frames: Tensor, lengths: list[int]) -> Tensor:
        frames = self.projection(frames)
        for block in self.blocks:
            frames = block(frames, lengths)
        frames = self.expansion(frames)
        if len(lengths) == 1:  # nothing that an export would take for a fixed length
            return frames.mean(0, keepdim=True)
        return torch.stack([clip.mean(0) for clip in frames.split(lengths)])
