"""The network that gives the flow's velocity: a U-Net of convolutions and transformer units."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

NORM_GROUPS = 8
TIME_SCALE = 1_000


class Conv3(nn.Conv1d):
    """Kernel 3, with its padding on both sides in CosyVoice 1 and on the left in CosyVoice 2."""

    def __init__(self, inputs: int, outputs: int, causal: bool) -> None:
        super().__init__(inputs, outputs, 3)
        self.margins = (2, 0) if causal else (1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(nn.functional.pad(x, self.margins))


class SwapAxes(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2)


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, causal: bool) -> None:
        super().__init__()
        norm = [SwapAxes(), nn.LayerNorm(width), SwapAxes()] if causal else [nn.GroupNorm(NORM_GROUPS, width)]
        self.block = nn.Sequential(Conv3(inputs, width, causal), *norm, nn.Mish())

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x)


class ResidualUnit(nn.Module):
    def __init__(self, inputs: int, width: int, time_width: int, causal: bool) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Mish(), nn.Linear(time_width, width))
        self.block1, self.block2 = Block(inputs, width, causal), Block(width, width, causal)
        self.res_conv = nn.Conv1d(inputs, width, 1)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self.block2(self.block1(x) + self.mlp(time)[..., None]) + self.res_conv(x)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads = heads
        self.to_q, self.to_k, self.to_v = (nn.Linear(width, heads * head_size, bias=False) for _ in range(3))
        self.to_out = nn.Sequential(nn.Linear(heads * head_size, width))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (f(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for f in (self.to_q, self.to_k, self.to_v))
        return self.to_out(nn.functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class Widening(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.proj = nn.Linear(width, 4 * width)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.gelu(self.proj(x))


class TransformerUnit(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.norm1, self.attn1, self.norm3 = (
            nn.LayerNorm(width),
            SelfAttention(width, heads, head_size),
            nn.LayerNorm(width),
        )
        self.ff = nn.ModuleDict({"net": nn.Sequential(Widening(width), nn.Identity(), nn.Linear(4 * width, width))})

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn1(self.norm1(x))
        return x + self.ff["net"](self.norm3(x))


class Resampling(nn.Module):
    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv = conv

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x)


class Estimator(nn.Module):
    """`settings` is the yaml's `flow.decoder.estimator`. Tensors are (rows, channels, frames)."""

    def __init__(self, settings: Mapping[str, Any], causal: bool) -> None:
        super().__init__()
        inputs, widths = settings["in_channels"], list(settings["channels"])
        time_width, self.time_codes = 4 * widths[0], inputs // 2
        linears = {"linear_1": nn.Linear(inputs, time_width), "linear_2": nn.Linear(time_width, time_width)}
        self.time_mlp = nn.ModuleDict(linears)

        def stage(inputs: int, width: int, *ending: nn.Module) -> nn.ModuleList:
            sizes = width, settings["num_heads"], settings["attention_head_dim"]
            units = nn.Sequential(*(TransformerUnit(*sizes) for _ in range(settings["n_blocks"])))
            return nn.ModuleList([ResidualUnit(inputs, width, time_width, causal), units, *ending])

        self.down_blocks, self.up_blocks = nn.ModuleList(), nn.ModuleList()
        rising = [*reversed(widths), widths[0]]
        for level, width in enumerate(widths):
            last, up = level == len(widths) - 1, rising[level + 1]
            halve = Conv3(width, width, causal) if last else Resampling(nn.Conv1d(width, width, 3, 2, 1))
            double = Conv3(up, up, causal) if last else Resampling(nn.ConvTranspose1d(up, up, 4, 2, 1))
            self.down_blocks.append(stage([inputs, *widths][level], width, halve))
            self.up_blocks.append(stage(2 * rising[level], up, double))
        self.mid_blocks = nn.ModuleList(stage(widths[-1], widths[-1]) for _ in range(settings["num_mid_blocks"]))
        self.final_block = Block(widths[0], widths[0], causal)
        self.final_proj = nn.Conv1d(widths[0], settings["out_channels"], 1)

    def forward(self, x: Tensor, mu: Tensor, speaker: Tensor, known: Tensor, t: Tensor) -> Tensor:
        rates = 10_000 ** (-torch.arange(self.time_codes, device=x.device) / (self.time_codes - 1))
        angles = TIME_SCALE * t[:, None] * rates
        time = self.time_mlp["linear_1"](torch.cat([angles.sin(), angles.cos()], dim=1))
        time = self.time_mlp["linear_2"](nn.functional.silu(time))

        def run(stage: Any, x: Tensor) -> Tensor:
            return stage[1](stage[0](x, time).transpose(1, 2).contiguous()).transpose(1, 2)

        x, skips = torch.cat([x, mu, speaker[..., None].expand(-1, -1, x.shape[2]), known], dim=1), []
        stage: Any
        for stage in self.down_blocks:
            skips.append(run(stage, x))
            x = stage[2](skips[-1])
        for stage in self.mid_blocks:
            x = run(stage, x)
        for stage, skip in zip(self.up_blocks, reversed(skips), strict=True):
            x = stage[2](run(stage, torch.cat([x[..., : skip.shape[2]], skip], dim=1)))
        return self.final_proj(self.final_block(x))
