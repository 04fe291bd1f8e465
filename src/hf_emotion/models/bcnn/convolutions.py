"""The CNN that both branches share. It runs on the clips' real frames, laid end to end, so padding costs nothing."""

from itertools import accumulate

import torch
from torch import Tensor, nn

from .winograd import winograd_convolution

WINOGRAD_CHANNELS = 128  # below this, its transforms cost more than they save


class ConvBlock(nn.Module):
    """Convolution, max pooling, batch norm and leaky ReLU over (frames, bands, channels)."""

    def __init__(self, inputs: int, outputs: int, kernel: list[int], pool: list[int]) -> None:
        super().__init__()
        self.pool, self.gap = pool, kernel[0] // 2
        self.conv = nn.Conv2d(inputs, outputs, (kernel[0], kernel[1]), padding=(self.gap, kernel[1] // 2), bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, frames: Tensor, lengths: list[int]) -> tuple[Tensor, list[int]]:
        """`lengths` say how many of the frames belong to each clip."""
        stride = self.pool[0]
        pooled = [length // stride for length in lengths]
        if self._suits_winograd(frames):
            frames = self._pool(winograd_convolution(frames, self.conv.weight, lengths)[None].permute(0, 3, 1, 2))
        elif len(lengths) == 1:
            frames = self._convolve(frames)
        elif frames.is_cpu and self.conv.out_channels >= WINOGRAD_CHANNELS:  # together they would outgrow the cache
            frames = torch.cat([self._convolve(clip) for clip in frames.split(lengths)])
        else:
            # Zeros between the clips keep the kernel from reaching across, and start each on a pooling boundary.
            starts = [0, *accumulate(-(-(length + self.gap) // stride) for length in lengths)]
            spread = frames.new_zeros(starts[-1] * stride, *frames.shape[1:])
            spread.index_copy_(0, _places([start * stride for start in starts], lengths, frames.device), frames)
            frames = self._convolve(spread).index_select(0, _places(starts, pooled, frames.device))
        return nn.functional.leaky_relu_(self.norm(frames.flatten(0, 1))).view_as(frames), pooled

    def _suits_winograd(self, frames: Tensor) -> bool:
        plain = frames.is_cpu and frames.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        wide = self.conv.in_channels >= WINOGRAD_CHANNELS
        return plain and wide and self.pool[0] == 1 and not torch.compiler.is_exporting()

    def _convolve(self, frames: Tensor) -> Tensor:
        return self._pool(self.conv(frames[None].permute(0, 3, 1, 2)))  # channels last, with no copy

    def _pool(self, image: Tensor) -> Tensor:
        if self.pool != [1, 1]:
            image = nn.functional.max_pool2d(image, self.pool)
        return image.permute(0, 2, 3, 1).squeeze(0)


def _places(starts: list[int], lengths: list[int], device: torch.device) -> Tensor:
    spans = zip(starts, lengths, strict=False)
    return torch.cat([torch.arange(start, start + length) for start, length in spans]).to(device)
