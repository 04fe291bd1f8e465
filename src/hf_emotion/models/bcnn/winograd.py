"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016), which PyTorch lacks on a CPU.

A tile of 4 by 5 outputs of a 5 by 3 kernel takes 56 products for each pair of channels, in place of 300.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from math import ceil, prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

TILE = (4, 5)  # time, frequency
TILES_AT_ONCE = 192  # so that the intermediate results are reused from the processor's cache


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


def _empty(*shape: int) -> Tensor:
    """NumPy asks for huge pages and PyTorch does not, which for large tensors costs more than the arithmetic."""
    return torch.from_numpy(np.empty(shape, np.float32))


class _Scratch:
    """Memory that every stretch of time reuses, by name."""

    def __init__(self) -> None:
        self._memory: dict[str, Tensor] = {}

    def tensor(self, name: str, *shape: int) -> Tensor:
        if len(self._memory.get(name, ())) < prod(shape):
            self._memory[name] = _empty(2 * prod(shape))
        return self._memory[name][: prod(shape)].view(shape)

    def product(self, name: str, left: Tensor, right: Tensor) -> Tensor:
        return torch.matmul(left, right, out=self.tensor(name, *left.shape[:-1], right.shape[-1]))

    def points(self, name: str, matrix: Tensor, clip: Tensor, span: slice, kernel: Sequence[int]) -> Tensor:
        """`matrix` times each tile of a stretch, with the margin that `kernel` reaches: (points, tiles, channels)."""
        (before, below), (_, bands, channels) = (size // 2 for size in kernel), clip.shape
        length, first = span.stop - span.start, span.start - before
        shape = length + -length % TILE[0] + 2 * before, bands + -bands % TILE[1] + 2 * below, channels
        tiles, real = self.tensor("padded", *shape).zero_(), clip[max(first, 0) : span.stop + before]
        tiles[max(-first, 0) :][: len(real), below : below + bands] = real
        for axis, (tile, taps) in enumerate(zip(TILE, kernel, strict=True)):
            tiles = tiles.unfold(axis, tile + taps - 1, tile)
        tiles = tiles.permute(3, 4, 0, 1, 2)  # (time, band, row, column, channels)
        flat = self.tensor("tiles", *tiles.shape).copy_(tiles).view(matrix.shape[1], -1)
        return self.product(name, matrix, flat).view(len(matrix), -1, channels)


def _stretches(lengths: list[int], bands: int) -> Iterator[tuple[slice, slice]]:
    """Each clip's place among the frames, with each of the equal stretches within it."""
    most = TILE[0] * max(TILES_AT_ONCE * TILE[1] // bands, 1)
    for end, length in zip(accumulate(lengths), lengths, strict=True):
        step = TILE[0] * ceil(length / ceil(length / most) / TILE[0])
        yield from ((slice(end - length, end), slice(at, min(at + step, length))) for at in range(0, length, step))


def _convolve(frames: Tensor, weight: Tensor, lengths: list[int], scratch: _Scratch) -> Tensor:
    (_, bands, channels), kernel = frames.shape, tuple(weight.shape[2:])
    to_outputs, from_kernel, from_inputs = _transforms(kernel)
    taps = weight.permute(2, 3, 1, 0).reshape(prod(kernel), -1)
    kernels = scratch.product("kernels", from_kernel, taps).unflatten(1, (channels, -1))
    results, columns = _empty(len(frames), bands, len(weight)), ceil(bands / TILE[1])
    for clip, span in _stretches(lengths, bands):
        points = scratch.points("points", from_inputs, frames[clip], span, kernel)
        outputs = scratch.product("outputs", to_outputs, scratch.product("products", points, kernels).flatten(1))
        tiles = outputs.view(*TILE, -1, columns, len(weight)).permute(2, 0, 3, 1, 4)
        image = scratch.tensor("tiles", *tiles.shape).copy_(tiles).view(-1, columns * TILE[1], len(weight))
        results[clip][span] = image[: span.stop - span.start, :bands]
    return results


class _Convolution(torch.autograd.Function):
    """Autograd would keep every tile's points, which take three times the memory of the frames."""

    @staticmethod
    def forward(context: Any, frames: Tensor, weight: Tensor, lengths: list[int]) -> Tensor:
        context.save_for_backward(frames, weight)
        context.lengths = lengths
        return _convolve(frames, weight, lengths, _Scratch())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (frames, weight), scratch = context.saved_tensors, _Scratch()
        to_outputs, from_kernel, from_inputs = _transforms(kernel := tuple(weight.shape[2:]))
        sums = weight.new_zeros(len(from_kernel), weight.shape[1], len(weight))
        for clip, span in _stretches(context.lengths, frames.shape[1]):
            points = scratch.points("points", from_inputs, frames[clip], span, kernel)
            sums.baddbmm_(points.mT, scratch.points("products", to_outputs.T, gradient[clip], span, (1, 1)))
        of_weight = (from_kernel.T @ sums.flatten(1)).view(*kernel, *sums.shape[1:]).permute(3, 2, 0, 1)
        return _convolve(gradient, weight.flip(2, 3).transpose(0, 1), context.lengths, scratch), of_weight, None


def winograd_convolution(frames: Tensor, weight: Tensor, lengths: list[int]) -> Tensor:
    """`conv2d` with "same" padding of each clip in (time, bands, channels), for a weight of (out, in, time, bands)."""
    return _Convolution.apply(frames, weight, lengths)
