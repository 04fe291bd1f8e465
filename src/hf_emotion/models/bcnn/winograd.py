"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016), which PyTorch lacks on a CPU.

A tile of 4 by 5 outputs of a 5 by 3 kernel takes 56 products for each pair of channels, in place of 300.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

TILE = (4, 5)  # time, frequency
TILES_AT_ONCE = 128  # so that the intermediate results are reused from the processor's cache


@cache
def _transforms(kernel: tuple[int, ...]) -> tuple[Tensor, ...]:
    """The matrices for a flattened tile d, kernel g and result y, in y = A ((G g) * (B d))."""

    def powers(points: int, width: int) -> Tensor:
        # Polynomials are evaluated at points spread over the projective line, which keeps the inverse well conditioned.
        angles, k = torch.arange(points, dtype=torch.float64)[:, None] * torch.pi / points, torch.arange(width)
        return angles.sin() ** k * angles.cos() ** (width - 1 - k)

    with torch.inference_mode(False):
        axes = []
        for outputs, taps in zip(TILE, kernel, strict=True):
            points = outputs + taps - 1
            axes.append((powers(points, outputs).T, powers(points, taps), powers(points, points).inverse().T))
        return tuple(torch.kron(time.contiguous(), band.contiguous()).float() for time, band in zip(*axes, strict=True))


def _input_tiles(frames: Tensor, kernel: tuple[int, ...]) -> Iterator[tuple[slice, Tensor]]:
    """For each stretch of time, B d of its tiles, as (points, tiles, channels)."""
    (length, bands, channels), from_inputs = frames.shape, _transforms(kernel)[2]
    (before, below), step = (size // 2 for size in kernel), TILE[0] * max(TILES_AT_ONCE * TILE[1] // bands, 1)
    for start in range(0, length, step):
        end = min(start + step, length)
        first, last = start - before, end + -end % TILE[0] + before
        margins = below, below + -bands % TILE[1], max(-first, 0), max(last - length, 0)
        tiles = nn.functional.pad(frames[max(first, 0) : last], (0, 0, *margins))
        for axis, (tile, taps) in enumerate(zip(TILE, kernel, strict=True)):
            tiles = tiles.unfold(axis, tile + taps - 1, tile)  # in the end (row, column, channels, time, band)
        points = from_inputs @ tiles.permute(3, 4, 0, 1, 2).reshape(len(from_inputs), -1)
        yield slice(start, end), points.view(len(from_inputs), -1, channels)


def _convolve(frames: Tensor, weight: Tensor) -> Tensor:
    (length, bands, channels), kernel = frames.shape, tuple(weight.shape[2:])
    to_outputs, from_kernel, _ = _transforms(kernel)
    kernels = (from_kernel @ weight.permute(2, 3, 1, 0).reshape(kernel[0] * kernel[1], -1)).unflatten(1, (channels, -1))
    results = frames.new_empty(-(-length // TILE[0]), TILE[0], -(-bands // TILE[1]), TILE[1], len(weight))
    for span, points in _input_tiles(frames, kernel):
        target = results[span.start // TILE[0] : -(-span.stop // TILE[0])].permute(1, 3, 0, 2, 4)
        target.copy_((to_outputs @ (points @ kernels).flatten(1)).view(target.shape))
    return results.flatten(2, 3).flatten(0, 1)[:length, :bands]


class _Convolution(torch.autograd.Function):
    """Autograd would keep every tile's points, which take three times the memory of the frames."""

    @staticmethod
    def forward(context: Any, frames: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(frames, weight)
        return _convolve(frames, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        frames, weight = context.saved_tensors
        to_outputs, from_kernel, _ = _transforms(kernel := tuple(weight.shape[2:]))
        sums = weight.new_zeros(len(from_kernel), weight.shape[1], len(weight))
        for span, points in _input_tiles(frames, kernel):
            part = nn.functional.pad(gradient[span], (0, 0, 0, -frames.shape[1] % TILE[1], 0, -span.stop % TILE[0]))
            tiles = part.unflatten(1, (-1, TILE[1])).unflatten(0, (-1, TILE[0])).permute(1, 3, 0, 2, 4)
            products = to_outputs.T @ tiles.reshape(len(to_outputs), -1)
            sums.baddbmm_(points.mT, products.view(len(sums), -1, len(weight)))
        of_weight = (from_kernel.T @ sums.flatten(1)).view(*kernel, *sums.shape[1:]).permute(3, 2, 0, 1)
        return _convolve(gradient, weight.flip(2, 3).transpose(0, 1)), of_weight


def winograd_convolution(frames: Tensor, weight: Tensor) -> Tensor:
    """`conv2d` with "same" padding, for (time, bands, channels) and a weight of (out, in, time, bands)."""
    return _Convolution.apply(frames, weight)
