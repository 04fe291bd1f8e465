"""The configuration of `BcnnForAudioClassification`."""

from collections.abc import Sequence
from typing import Any, Self

from ...utils.options import check_choice
from ..recognition_base.configuration_recognizer import RecognizerConfig

# The rows of the paper's ablation, and one of our own.
VARIANTS: dict[str, dict[str, int]] = {
    "cnn": {"bilinear": False, "lstm": False, "num_attention_heads": 0},
    "bcnn": {"lstm": False, "num_attention_heads": 0},
    "blstm": {"num_attention_heads": 0},
    "single-head": {"num_attention_heads": 1},
    "multi-head": {},
    "residual": {"lstm": False, "num_attention_heads": 0, "residual_layers": 4, "embedding_size": 192},
}
SIZES: dict[str, dict[str, Any]] = {
    "small": {"channels": (16, 32, 32, 32), "pool_size": (3, 2)},
    "medium": {"channels": (16, 32, 64, 64), "pool_size": (3, 2), "num_attention_heads": 4, "embedding_size": 128},
    "paper": {},
}
POOLED_LAYERS = 2


class BcnnConfig(RecognizerConfig):
    """The settings of a BCNN. The defaults are the paper's full network, and `RecognizerConfig` has more settings.

    Args:
        num_mel_bins: The number of mel bands in the input.
        channels: The width of each convolution. The last is also the width of the attention's tokens, and each
            direction of the LSTM has half of it.
        kernel_size: The convolutions' size in time and in frequency. Both must be odd.
        pool_size: The size, in time and in frequency, of the max pooling after the first two convolutions.
        bilinear: Whether the network has the spatial branch, which is bilinear pooling.
        lstm: Whether the network has the temporal branch. With neither branch, the CNN's output is averaged over time.
        residual_layers: The depth of another kind of temporal branch, made of residual convolutions, or 0 for none.
            It is as wide as `embedding_size`, and needs `lstm=False`.
        num_attention_heads: The number of heads that fuse the two branches, or 0 for no attention.
        embedding_size: The width of the layer before the classes.
        dropout: The dropout probability after the attention and around that layer.

    Example:
        >>> config = BcnnConfig.from_preset("small", id2label={0: "neutral", 1: "angry"})
    """

    model_type = "bcnn"

    num_mel_bins: int = 40
    channels: Sequence[int] = (128, 256, 256, 256)
    kernel_size: Sequence[int] = (5, 3)
    pool_size: Sequence[int] = (1, 2)
    bilinear: bool = True
    lstm: bool = True
    residual_layers: int = 0
    num_attention_heads: int = 8
    embedding_size: int = 64
    dropout: float = 0.1

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.channels = list(self.channels)
        self.kernel_size = list(self.kernel_size)
        self.pool_size = list(self.pool_size)
        if len(self.channels) < POOLED_LAYERS or not all(size % 2 for size in self.kernel_size) or not self.bands:
            raise ValueError("Expected two convolutions or more, an odd kernel_size, and a band left after pooling.")
        if self.channels[-1] % 2 or self.channels[-1] % max(self.num_attention_heads, 1):
            raise ValueError(f"The last of channels must divide by 2 and by the heads; found {self.channels[-1]}.")
        if self.num_attention_heads and not (self.bilinear and self.lstm):
            raise ValueError("Attention fuses the two branches. Turn on bilinear and lstm, or set no heads.")
        if self.residual_layers and self.lstm:
            raise ValueError("The residual layers take the place of the LSTM. Turn off lstm, or set no such layers.")

    @classmethod
    def from_preset(cls, size: str = "paper", variant: str = "multi-head", **kwargs: Any) -> Self:
        """Build the config of one of the paper's five variants, or of the residual one.

        Args:
            size: "paper", "medium" or "small".
            variant: "cnn", "bcnn", "blstm", "single-head", "multi-head" or "residual".
            kwargs: Any other settings, which take precedence over the preset's.
        """
        check_choice("size", size, SIZES)
        check_choice("variant", variant, VARIANTS)
        return cls(**SIZES[size] | VARIANTS[variant] | kwargs)

    @property
    def bands(self) -> int:
        """The number of frequency bands that are left after the convolutions."""
        return self.num_mel_bins // self.pool_size[1] ** POOLED_LAYERS

    @property
    def time_stride(self) -> int:
        """How many input frames one of the LSTM's frames stands for."""
        return self.pool_size[0] ** POOLED_LAYERS
