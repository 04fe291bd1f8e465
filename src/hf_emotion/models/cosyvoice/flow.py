"""From speech tokens to a log-mel spectrogram, by flow matching. Padding is not neutral: one utterance at a time."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, leaky_relu, normalize, pad

from .estimator import Estimator
from .relative_stack import InputStage, RelativeLayer, RelativeStack, StackSize

SOLVER_STEPS = 10
V1_RATE_HZ, V1_HOP = 22_050, 256
V1_EDGE_TOKENS = 20
V2_UP_LAYERS = 4
V2_NOISE_FRAMES = 15_000


class UpsamplingEncoder(RelativeStack):
    """CosyVoice 2's encoder, which looks a few tokens ahead and gives two frames for each."""

    def __init__(self, size: StackSize, lookahead: int, ratio: int) -> None:
        super().__init__(size, causal=False)
        width, self.lookahead, self.ratio = size.output_size, lookahead, ratio
        convolutions = {"conv1": nn.Conv1d(width, width, lookahead + 1), "conv2": nn.Conv1d(width, width, 3)}
        self.pre_lookahead_layer = nn.ModuleDict(convolutions)
        self.up_layer = nn.ModuleDict({"conv": nn.Conv1d(width, width, 2 * ratio + 1)})
        self.up_embed = InputStage(size.input_size, width)
        self.up_encoders = nn.ModuleList(RelativeLayer(size, n, 0.0, False) for n in range(V2_UP_LAYERS))

    def forward(self, x: Tensor, mask: Tensor | None = None, cache: Any = None) -> Tensor:
        x = self.embed(x)
        ahead = leaky_relu(self.pre_lookahead_layer["conv1"](pad(x.mT, (0, self.lookahead))))
        x = self.run(self.encoders, x + self.pre_lookahead_layer["conv2"](pad(ahead, (2, 0))).mT)
        x = self.up_layer["conv"](pad(x.mT.repeat_interleave(self.ratio, 2), (2 * self.ratio, 0))).mT
        return self.after_norm(self.run(self.up_encoders, self.up_embed(x)))


class Flow(nn.Module):
    """`settings` are from `published.decoder_settings`."""

    def __init__(self, settings: Mapping[str, Any], version: int) -> None:
        super().__init__()
        self.version, self.token_rate, self.guidance = version, settings["input_frame_rate"], settings["guidance"]
        size, self.bands = StackSize(**settings["encoder"]), settings["output_size"]
        self.input_embedding = nn.Embedding(settings["vocab_size"], size.input_size)
        self.spk_embed_affine_layer = nn.Linear(settings["spk_embed_dim"], self.bands)
        self.encoder_proj = nn.Linear(size.output_size, self.bands)
        self.decoder = nn.ModuleDict({"estimator": Estimator(settings["estimator"], causal=version == 2)})
        if version == 1:
            self.encoder = RelativeStack(size, causal=False)
            layers: list[nn.Module] = []
            for _ in range(settings["regulator_layers"]):
                layers += [nn.Conv1d(self.bands, self.bands, 3, padding=1), nn.GroupNorm(1, self.bands), nn.Mish()]
            self.length_regulator = nn.ModuleDict(
                {"model": nn.Sequential(*layers, nn.Conv1d(self.bands, self.bands, 1))}
            )
        else:
            self.encoder = UpsamplingEncoder(size, settings["pre_lookahead_len"], settings["token_mel_ratio"])

    def forward(
        self, tokens: Tensor, embedding: Tensor, prompt_tokens: Tensor, prompt_mel: Tensor, noise: Any
    ) -> Tensor:
        """(tokens,) to (1, bands, frames), after a prompt that may be empty. `noise` is a tensor or a generator."""
        mu, speaker = self.condition(tokens, prompt_tokens, len(prompt_mel)), self.speaker(embedding)
        known = pad(prompt_mel.T[None], (0, mu.shape[2] - len(prompt_mel)))
        x = (noise if isinstance(noise, Tensor) else self.noise(mu.shape[2], noise)).to(mu)
        # The second row has no condition, for guidance.
        conditions = [torch.cat([part, torch.zeros_like(part)]) for part in (mu, speaker, known)]
        for t, following in pairwise(solver_times().to(mu.device)):
            guided, free = self.decoder["estimator"](x.expand(2, -1, -1), *conditions, t[None])
            x = x + (following - t) * ((1 + self.guidance) * guided - self.guidance * free)
        return x[..., len(prompt_mel) :]

    def speaker(self, embedding: Tensor) -> Tensor:
        return self.spk_embed_affine_layer(normalize(embedding[None]))

    def condition(self, tokens: Tensor, prompt_tokens: Tensor, prompt_frames: int) -> Tensor:
        """μ, of shape (1, bands, frames), the prompt's frames included."""
        x = self.encoder_proj(self.encoder(self.input_embedding(torch.cat([prompt_tokens, tokens]))[None])).mT
        if self.version == 2:
            return x
        count, edge = len(tokens), V1_EDGE_TOKENS
        sizes, frames = [count], [self._frames(count)]
        if count > 2 * edge:  # the two ends are stretched apart from the middle
            sizes, end = [edge, count - 2 * edge, edge], self._frames(edge)
            frames = [end, frames[0] - 2 * end, end]
        parts = zip(x.split([len(prompt_tokens), *sizes], 2), [prompt_frames, *frames], strict=True)
        return self.length_regulator["model"](torch.cat([interpolate(p, n, mode="linear") for p, n in parts if n], 2))

    def noise(self, frames: int, generator: torch.Generator) -> Tensor:
        if self.version == 1:
            return torch.randn(1, self.bands, frames, generator=generator)
        if frames > V2_NOISE_FRAMES:
            raise ValueError("CosyVoice 2 decodes at most 300 s at once.")
        return torch.randn(1, self.bands, V2_NOISE_FRAMES, generator=torch.Generator().manual_seed(0))[..., :frames]

    def _frames(self, tokens: int) -> int:
        return int(tokens / self.token_rate * V1_RATE_HZ / V1_HOP)


def solver_times() -> Tensor:
    return 1 - torch.cos(torch.linspace(0, 1, SOLVER_STEPS + 1) * math.pi / 2)
