"""The power spectrogram that the front ends start from."""

import torch
from torch import Tensor, nn


def power_spectrum(samples: Tensor, window: Tensor, size: int, hop: int) -> Tensor:
    """(size // 2 + 1, frames), with the window in the middle of each frame of `size` samples, and no padding."""
    if not torch.compiler.is_exporting():
        spectrum = samples.stft(size, hop, len(window), window, center=False, return_complex=True)
        return spectrum.real.square() + spectrum.imag.square()
    # As a convolution, which every ONNX runtime has, and has fast.
    margin = (size - len(window)) // 2
    turns = torch.arange(size // 2 + 1)[:, None] * torch.arange(size) % size * (2 * torch.pi / size)
    waves = torch.cat([turns.cos(), turns.sin()]) * nn.functional.pad(window, (margin, size - len(window) - margin))
    squares = nn.functional.conv1d(samples[None, None], waves[:, None], stride=hop)[0].square()
    return squares[: size // 2 + 1] + squares[size // 2 + 1 :]
