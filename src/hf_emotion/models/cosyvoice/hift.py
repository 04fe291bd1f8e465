"""The HiFT vocoder: a harmonic source at the predicted pitch, shaped by convolutions into a short-time spectrum."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu, pad

PITCH_LAYERS = 5
MAX_MAGNITUDE = 100


class Snake(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        alpha = self.alpha[:, None]
        return torch.addcmul(x, (x * alpha).sin_().square_(), 1 / (alpha + 1e-9))


class ResBlock(nn.Module):
    def __init__(self, width: int, kernel: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(nn.Conv1d(width, width, kernel, 1, d * (kernel - 1) // 2, d) for d in dilations)
        self.convs2 = nn.ModuleList(nn.Conv1d(width, width, kernel, 1, (kernel - 1) // 2) for _ in dilations)
        self.activations1, self.activations2 = (nn.ModuleList(Snake(width) for _ in dilations) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        for snake1, conv1, snake2, conv2 in zip(
            self.activations1, self.convs1, self.activations2, self.convs2, strict=True
        ):
            x = x + conv2(snake2(conv1(snake1(x))))
        return x


class PitchPredictor(nn.Module):
    def __init__(self, bands: int, width: int) -> None:
        super().__init__()
        sizes = [bands, *[width] * (PITCH_LAYERS - 1)]
        self.condnet = nn.Sequential(
            *(layer for size in sizes for layer in (nn.Conv1d(size, width, 3, 1, 1), nn.ELU()))
        )
        self.classifier = nn.Linear(width, 1)

    def forward(self, mel: Tensor) -> Tensor:
        """The pitch of each frame, in Hz."""
        return self.classifier(self.condnet(mel).mT)[..., 0].abs()


class HiFT(nn.Module):
    """`settings` is the yaml's `hift`. It runs in float32, since the phase sums up any error in the pitch."""

    def __init__(self, settings: Mapping[str, Any], version: int) -> None:
        super().__init__()
        self.settings, self.version, self.harmonics = settings, version, settings["nb_harmonics"] + 1
        self.n_fft, self.hop = settings["istft_params"]["n_fft"], settings["istft_params"]["hop_len"]
        rates, width, spectrum = settings["upsample_rates"], settings["base_channels"], self.n_fft + 2
        self.frame_samples = math.prod(rates) * self.hop
        self.f0_predictor = PitchPredictor(settings["in_channels"], settings["f0_predictor"]["cond_channels"])
        self.m_source = nn.ModuleDict({"l_linear": nn.Linear(self.harmonics, 1)})
        self.conv_pre = nn.Conv1d(settings["in_channels"], width, 7, padding=3)
        self.ups, self.source_downs, self.source_resblocks, self.resblocks = (nn.ModuleList() for _ in range(4))
        shapes = list(zip(settings["resblock_kernel_sizes"], settings["resblock_dilation_sizes"], strict=True))
        for stage, (rate, kernel) in enumerate(zip(rates, settings["upsample_kernel_sizes"], strict=True)):
            width, rest = width // 2, math.prod(rates[stage + 1 :])
            self.ups.append(nn.ConvTranspose1d(2 * width, width, kernel, rate, (kernel - rate) // 2))
            self.source_downs.append(nn.Conv1d(spectrum, width, 2 * rest if rest > 1 else 1, rest, rest // 2))
            source_shape = (settings[f"source_resblock_{name}_sizes"][stage] for name in ("kernel", "dilation"))
            self.source_resblocks.append(ResBlock(width, *source_shape))
            self.resblocks.extend(ResBlock(width, *shape) for shape in shapes)
        self.conv_post = nn.Conv1d(width, spectrum, 7, padding=3)

    def forward(self, mel: Tensor, generator: torch.Generator) -> Tensor:
        """(1, bands, frames) to (1, samples)."""
        phase = (2 * torch.rand(1, self.harmonics, generator=generator) - 1) * math.pi
        phase[:, 0] = 0
        noise = torch.randn(1, self.harmonics, mel.shape[2] * self.frame_samples, generator=generator)
        return self.waveform(self.spectrum(mel, self.source(self.f0_predictor(mel), phase.to(mel), noise.to(mel))))

    def source(self, f0: Tensor, phase: Tensor, noise: Tensor) -> Tensor:
        """The excitation, of shape (1, 1, samples). Only CosyVoice 1 uses the initial `phase`."""
        settings, samples = self.settings, self.frame_samples
        turns = f0[:, None] * torch.arange(1, self.harmonics + 1, device=f0.device)[:, None] / settings["sampling_rate"]
        if self.version == 1:
            angles = 2 * math.pi * (turns.repeat_interleave(samples, 2).cumsum(2) % 1) + phase[..., None]
        else:
            angles = interpolate((turns % 1).cumsum(2) * 2 * math.pi * samples, scale_factor=samples, mode="linear")
        voiced = (f0[:, None] > settings["nsf_voiced_threshold"]).repeat_interleave(samples, 2)
        level = settings["nsf_alpha"]
        waves = torch.where(voiced, level * angles.sin() + settings["nsf_sigma"] * noise, level / 3 * noise)
        return self.m_source["l_linear"](waves.mT).tanh().mT

    def spectrum(self, mel: Tensor, source: Tensor) -> Tensor:
        """Log magnitudes, followed by the values whose sines are the phases."""
        window = torch.hann_window(self.n_fft, device=mel.device)
        excitation = torch.stft(source[:, 0], self.n_fft, self.hop, window=window, return_complex=True)
        excitation, x = torch.cat([excitation.real, excitation.imag], dim=1), self.conv_pre(mel)
        branches = len(self.resblocks) // len(self.ups)
        for stage, up in enumerate(self.ups):
            x = up(leaky_relu(x, self.settings["lrelu_slope"]))
            if stage == len(self.ups) - 1:
                x = pad(x, (1, 0), mode="reflect")
            x = x + self.source_resblocks[stage](self.source_downs[stage](excitation))
            x = sum(self.resblocks[stage * branches + branch](x) for branch in range(branches)) / branches
        return self.conv_post(leaky_relu(x))

    def waveform(self, spectrum: Tensor) -> Tensor:
        log_magnitude, angle = spectrum.chunk(2, dim=1)
        frames = torch.polar(log_magnitude.exp().clamp(max=MAX_MAGNITUDE), angle.sin())
        wave = torch.istft(frames, self.n_fft, self.hop, window=torch.hann_window(self.n_fft, device=frames.device))
        return wave.clamp(-self.settings["audio_limit"], self.settings["audio_limit"])
