"""The CNN that both branches share. It runs on the clips' real frames, laid end to end, so padding costs nothing."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

WIDE_CHANNELS = 128  # from this width on, a whole batch outgrows a CPU's cache, so its clips are convolved one by one
# A CPU compiles new kernels for each new length, so lengths are rounded up to these numbers of pooled frames.
CLIP_STEP, BATCH_STEP = 4, 32


class ClipConv(nn.Module):
    """Convolution and max pooling over (frames, bands, channels), in which no clip sees its neighbours."""

    def __init__(self, inputs: int, outputs: int, kernel: Sequence[int], pool: Sequence[int], groups: int = 1) -> None:
        super().__init__()
        self.pool = list(pool)
        self.reach = kernel[0] // 2  # how many frames the kernel sees on each side
        self.gradient_checkpointing = False
        padding = (self.reach, kernel[1] // 2)
        self.conv = nn.Conv2d(inputs, outputs, (kernel[0], kernel[1]), padding=padding, groups=groups, bias=False)

    def convolve(self, frames: Tensor, lengths: list[int]) -> tuple[Tensor, list[int]]:
        """`lengths` say how many of the frames belong to each clip. Return both after the pooling."""
        pooled_lengths = [length // self.pool[0] for length in lengths]
        if self.gradient_checkpointing and self.training:
            frames = checkpoint(self._convolve_clips, frames, lengths, pooled_lengths, use_reentrant=False)
        else:
            frames = self._convolve_clips(frames, lengths, pooled_lengths)
        return frames, pooled_lengths

    def _convolve_clips(self, frames: Tensor, lengths: list[int], pooled_lengths: list[int]) -> Tensor:
        stride = self.pool[0]
        if torch.compiler.is_exporting() and len(lengths) == 1:
            return self._convolve(frames)
        if frames.is_cpu and self.conv.out_channels // self.conv.groups >= WIDE_CHANNELS:
            return torch.cat([self._convolve(clip) for clip in frames.split(lengths)])
        if len(lengths) == 1:
            padded = nn.functional.pad(frames, (0, 0, 0, 0, 0, -lengths[0] % (CLIP_STEP * stride)))
            return self._convolve(padded)[: pooled_lengths[0]]
        # Zeros between the clips keep the kernel from reaching across, and start each on a pooling boundary.
        *pooled_starts, total = accumulate((math.ceil((length + self.reach) / stride) for length in lengths), initial=0)
        starts = [start * stride for start in pooled_starts]
        spread = _spread(frames, starts, lengths, BATCH_STEP * math.ceil(total / BATCH_STEP) * stride)
        return self._convolve(spread).index_select(0, _frame_numbers(pooled_starts, pooled_lengths, frames.device))

    def _convolve(self, frames: Tensor) -> Tensor:
        image = self.conv(frames[None].permute(0, 3, 1, 2))  # channels last, with no copy
        if self.pool != [1, 1]:
            image = nn.functional.max_pool2d(image, self.pool)
        return image.permute(0, 2, 3, 1).squeeze(0)


class ConvBlock(ClipConv):
    """Convolution, max pooling, batch norm and leaky ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: Sequence[int], pool: Sequence[int]) -> None:
        super().__init__(inputs, outputs, kernel, pool)
        self.norm = nn.BatchNorm1d(outputs)  # it is not checkpointed, or its statistics would be updated twice

    def forward(self, frames: Tensor, lengths: list[int]) -> tuple[Tensor, list[int]]:
        frames, lengths = self.convolve(frames, lengths)
        return nn.functional.leaky_relu_(self.norm(frames.flatten(0, 1))).view_as(frames), lengths


def pad_frames(frames: Tensor, lengths: list[int]) -> tuple[Tensor, Tensor]:
    """Turn clips that lie end to end into a batch and its mask, in a few operations however many they are."""
    real = frames.new_ones(frames.shape[0], dtype=torch.bool)
    if len(lengths) == 1:  # no copy, and nothing that an export would take for a fixed length
        return frames[None], real[None]
    longest = max(lengths)
    starts = range(0, len(lengths) * longest, longest)
    padded, mask = (_spread(x, starts, lengths, starts.stop).unflatten(0, (-1, longest)) for x in (frames, real))
    return padded, mask


def _spread(frames: Tensor, starts: Sequence[int], lengths: list[int], total: int) -> Tensor:
    """Move each clip to its start among `total` frames of zeros."""
    zeros = frames.new_zeros(total, *frames.shape[1:])
    return zeros.index_copy_(0, _frame_numbers(starts, lengths, frames.device), frames)


def _frame_numbers(starts: Sequence[int], lengths: list[int], device: torch.device) -> Tensor:
    shifts = np.repeat(np.add(starts, lengths) - np.cumsum(lengths), lengths)
    return torch.from_numpy(shifts + np.arange(len(shifts))).to(device)
