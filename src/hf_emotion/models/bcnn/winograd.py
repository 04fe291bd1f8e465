"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016), which PyTorch lacks on a CPU.

A tile of 4 by 5 outputs of a 5 by 3 kernel takes 56 products for each pair of channels, in place of 300.
"""

from functools import cache

import torch
from torch import Tensor, nn

TILE = (4, 5)  # time, frequency
TILES_AT_ONCE = 512  # so that the intermediate results are reused from the processor's cache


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


def winograd_convolution(frames: Tensor, weight: Tensor) -> Tensor:
    """`conv2d` with "same" padding, for (time, bands, channels) and a weight of (out, in, time, bands)."""
    (length, bands, channels), kernel = frames.shape, tuple(weight.shape[2:])
    to_outputs, from_kernel, from_inputs = _transforms(kernel)
    kernels = (from_kernel @ weight.permute(2, 3, 1, 0).reshape(kernel[0] * kernel[1], -1)).unflatten(1, (channels, -1))
    before = [size // 2 for size in kernel]
    after = [margin + -size % tile for margin, size, tile in zip(before, (length, bands), TILE, strict=True)]
    padded = nn.functional.pad(frames, (0, 0, before[1], after[1], before[0], after[0]))
    places = torch.arange(padded.shape[0] * padded.shape[1]).view(padded.shape[:2])
    for axis, (tile, taps) in enumerate(zip(TILE, kernel, strict=True)):
        places = places.unfold(axis, tile + taps - 1, tile)  # in the end (tile row, tile column, time, band)
    rows = padded.flatten(0, 1)
    results = []
    for chunk in places.split(max(TILES_AT_ONCE // places.shape[1], 1)):
        start, end = int(chunk[0, 0, 0, 0]), int(chunk[-1, -1, -1, -1]) + 1
        tiles = rows[start:end].index_select(0, chunk.permute(2, 3, 0, 1).flatten() - start)
        products = (from_inputs @ tiles.view(len(from_inputs), -1)).view(len(from_inputs), -1, channels) @ kernels
        outputs = (to_outputs @ products.flatten(1)).view(*TILE, *chunk.shape[:2], -1)
        results.append(outputs.permute(2, 0, 3, 1, 4))
    return torch.cat(results).flatten(2, 3).flatten(0, 1)[:length, :bands]
