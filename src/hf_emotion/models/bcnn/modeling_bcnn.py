"""The bilinear CNN with a BLSTM and multi-head self-attention of Xu, Zhou, Jiang and Li."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import initialization as init
from transformers.utils import FEATURE_EXTRACTOR_NAME, can_return_tuple

from ..loading import Source
from ..recognition_base.baseline_heads import BaselineHeads
from ..recognition_base.heads import Heads, StandardizedHeads
from ..recognition_base.modeling_recognizer import EmotionOutput, Recognizer
from ..speech_encoder.clip_encoder import ClipEncoder, at_least, unpad
from .configuration_bcnn import POOLED_LAYERS, BcnnConfig
from .convolutions import WIDE_CHANNELS, ConvBlock, pad_frames
from .processing_bcnn import CHANNELS, BcnnFeatureExtractor, count_seconds
from .residual import POOLED_SIZE, ResidualBranch

CPU_GROUP_CLIPS = 8  # the LSTM and the attention take clips of like length together, to spare padding
ROOT_FLOOR = 1e-4  # keeps the square root's gradient finite at 0


def bilinear_pooling(frames: Tensor, mask: Tensor) -> Tensor:
    """Average x xᵀ over each clip's positions, and return its signed root with an RMS of 1.

    `frames` is (clips, frames, bands, channels), with zeros where `mask` marks no real frame.
    """
    positions = frames.flatten(1, 2)
    products = (positions.mT @ positions).float() / (mask.sum(1) * frames.shape[2])[:, None, None]
    roots = products / (products.abs() + ROOT_FLOOR).sqrt()
    return (roots * (roots.square().mean((1, 2), keepdim=True) + 1e-12).rsqrt()).to(frames.dtype)


class Blstm(nn.Module):
    """A bidirectional LSTM that skips padding. Packed sequences would do the same, but without the fast kernels."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(inputs, width // 2)
        self.back = nn.LSTM(inputs, width // 2)
        self.norm = nn.LayerNorm(width)

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        """Turn (clips, frames, inputs) into (clips, frames, width). `mask` marks the real frames."""
        clips, steps = (torch.arange(size, device=mask.device) for size in mask.shape)
        # (frames, clips): each frame's number when its clip is reversed. What it picks for padding is never read.
        mirror = (mask.sum(1) - 1 - steps[:, None]).abs()
        ahead = self.ahead(frames.transpose(0, 1))[0]
        mirrored = frames.flatten(0, 1).index_select(0, (clips * mask.shape[1] + mirror).flatten())
        back = self.back(mirrored.view(*mirror.shape, -1))[0][mirror, clips]
        return self.norm(torch.cat([ahead, back], dim=-1)).transpose(0, 1)


class SelfAttention(nn.Module):
    """Multi-head self-attention, added to its input and normalised."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.projections = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, mask: Tensor, output_weights: bool) -> tuple[Tensor, Tensor | None]:
        query, key, value = self.projections(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        visible = mask[:, None, None]  # (clips, 1, 1, keys)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)
        weights = None
        if output_weights:
            scores = (query @ key.mT * key.shape[-1] ** -0.5).masked_fill(~visible, -torch.inf)
            weights = scores.softmax(-1) * visible.mT
        return self.norm(tokens + self.dropout(self.output(mixed))), weights


class Encoding(NamedTuple):
    """What `BcnnEncoder.encode` returns. The last two are None unless they were asked for."""

    embeddings: Tensor
    attentions: Tensor | None
    hidden_states: tuple[Tensor, ...] | None


class BcnnEncoder(ClipEncoder):
    """Turns features into an embedding, through the CNN, its two branches and the attention that fuses them."""

    def __init__(self, config: BcnnConfig) -> None:
        super().__init__()
        width = config.channels[-1]
        frame_size = width * config.bands
        self.feature_extractor: BcnnFeatureExtractor | None = None
        self.time_stride = config.time_stride
        self.cpu_batch = CPU_GROUP_CLIPS if width < WIDE_CHANNELS else 1
        self.blocks = nn.ModuleList(
            ConvBlock(*channels, config.kernel_size, config.pool_size if layer < POOLED_LAYERS else [1, 1])
            for layer, channels in enumerate(pairwise([CHANNELS, *config.channels]))
        )
        heads = config.num_attention_heads
        size = config.embedding_size
        has_temporal = config.lstm or config.residual_layers or not config.bilinear
        temporal_size = width if config.lstm else POOLED_SIZE if config.residual_layers else frame_size
        self.residual = ResidualBranch(frame_size, size, config.residual_layers) if config.residual_layers else None
        self.lstm = Blstm(frame_size, width) if config.lstm else None
        self.attention = SelfAttention(width, heads, config.dropout) if heads else None
        self.spatial = nn.Linear(width * width, size) if config.bilinear else None
        self.temporal = nn.Linear(temporal_size, size) if has_temporal else None
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(size)

    @property
    def settings(self) -> tuple[object, ...]:
        return (self.feature_extractor and self.feature_extractor.to_dict(),)

    def pool(self, pieces: Sequence[Tensor]) -> Tensor:
        if (extractor := self.feature_extractor) is None:
            raise ValueError(
                "This BCNN has no feature statistics. Save its BcnnFeatureExtractor in the model's folder, "
                "or pass it as feature_extractor when building the model."
            )
        return self.encode([extractor.features(extractor.log_mel(piece)) for piece in pieces]).embeddings.float()

    def encode(
        self, features: Sequence[Tensor], output_attentions: bool = False, output_hidden_states: bool = False
    ) -> Encoding:
        """Embed clips, each of shape (frames, bands, 3)."""
        if torch.compiler.is_exporting() or min(map(len, features)) < self.time_stride:
            features = [at_least(clip, self.time_stride) for clip in features]
        frames = torch.cat(list(features)).to(self.norm.weight.dtype)
        lengths = [clip.shape[0] for clip in features]
        states = []
        for block in self.blocks:
            frames, lengths = block(frames, lengths)
            if output_hidden_states:
                states.append(pad_frames(frames.flatten(1), lengths)[0])
        frames = frames.to(self.norm.weight.dtype)
        with torch.autocast("cpu", enabled=False):  # on a CPU, bfloat16 slows down the small products that follow
            if output_attentions or not frames.is_cpu or len(lengths) <= CPU_GROUP_CLIPS:
                matrices, mean_frames, weights = self._branches(frames, lengths, output_attentions)
            else:
                matrices, mean_frames = self._branches_in_groups(frames.split(lengths))
                weights = None
        if self.residual:
            mean_frames = self.residual(frames.flatten(1), lengths)
        branches = (self.spatial, matrices), (self.temporal, mean_frames)
        embeddings = self.norm(sum(layer(self.dropout(inputs)) for layer, inputs in branches if layer))
        return Encoding(embeddings, weights, tuple(states) or None)

    def _branches_in_groups(self, clips: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        order = torch.tensor([len(clip) for clip in clips]).argsort()
        groups = ([clips[number] for number in group] for group in order.split(CPU_GROUP_CLIPS))
        outputs = (self._branches(torch.cat(group), [len(clip) for clip in group], False) for group in groups)
        matrices, mean_frames, _ = zip(*outputs, strict=True)
        restored = order.argsort()
        return torch.cat(matrices)[restored], torch.cat(mean_frames)[restored]

    def _branches(
        self, frames: Tensor, lengths: list[int], output_weights: bool
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Return the flattened bilinear matrix and the mean frame, each after the attention, and its weights."""
        clips, mask = pad_frames(frames, lengths)
        frames = clips.flatten(2)
        if self.lstm:
            frames = self.lstm(frames, mask)
        weights = None
        rows = bilinear_pooling(clips, mask) if self.spatial else frames[:, :0]
        if self.attention:
            count = rows.shape[1]
            visible = torch.cat([mask.new_ones(len(lengths), count), mask], dim=1)
            tokens, weights = self.attention(torch.cat([rows, frames], dim=1), visible, output_weights)
            rows, frames = tokens[:, :count], tokens[:, count:]
        return rows.flatten(1), (frames * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), weights


class BcnnHeads(Heads):
    """One linear layer from the embedding to the classes and the ratings."""

    def __init__(self, config: BcnnConfig) -> None:
        super().__init__(config.num_labels)
        self.dropout = nn.Dropout(config.dropout)
        self.linear = nn.Linear(config.embedding_size, config.num_labels + len(config.ratings))

    def linear_inputs(self, features: Tensor) -> Tensor:
        return nn.functional.leaky_relu(features.to(self.linear.weight.dtype))

    def outputs(self, standard: Tensor) -> Tensor:
        return self.linear(self.dropout(self.linear_inputs(standard)))


class BcnnForAudioClassification(Recognizer):
    """Recognises emotion from 3-D log-mel features. It is small, and needs no pretrained weights.

    Args:
        config: The network's size and variant, and its labels.
        feature_extractor: A fitted extractor. The model keeps it, so that it is saved and loaded with the weights.

    Example:
        >>> extractor = BcnnFeatureExtractor().fit(training_clips, sampling_rate=16_000)
        >>> config = BcnnConfig.from_preset("small", id2label={0: "neutral", 1: "angry"})
        >>> model = BcnnForAudioClassification(config, extractor)
        >>> logits = model(**extractor(clip, sampling_rate=16_000, return_tensors="pt")).logits
    """

    config_class = BcnnConfig
    base_model_prefix = "bcnn"
    main_input_name = "input_features"
    supports_gradient_checkpointing = True

    def __init__(self, config: BcnnConfig, feature_extractor: BcnnFeatureExtractor | None = None) -> None:
        super().__init__(config)
        self.encoder = BcnnEncoder(config)
        self.encoder.feature_extractor = feature_extractor
        self.heads = self.new_heads()
        self.post_init()

    def new_heads(self) -> Heads:
        config = self.config
        return BaselineHeads(config, config.embedding_size) if config.has_baseline else BcnnHeads(config)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear | nn.Conv2d | nn.LSTM):
            for weight in module.parameters(recurse=False):
                if weight.ndim > 1:
                    init.normal_(weight, std=(3 * weight[0].numel()) ** -0.5)
                else:
                    init.zeros_(weight)
        elif isinstance(module, StandardizedHeads):
            module.reset_statistics()
        else:
            super()._init_weights(module)

    def _complete(self, source: Source) -> None:
        if source.find(FEATURE_EXTRACTOR_NAME):
            self.encoder.feature_extractor = BcnnFeatureExtractor.from_pretrained(source.name, **source.arguments())

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        """Write the model and its feature extractor to a folder. The options are transformers'."""
        if self.encoder.feature_extractor is not None and kwargs.get("is_main_process", True):
            self.encoder.feature_extractor.save_pretrained(save_directory)
        self._save_weights(self, save_directory, **kwargs)

    def card_facts(self) -> dict[str, Any]:
        return self._facts("It recognises emotion in speech with a BCNN-attention network.")

    @can_return_tuple
    def forward(
        self,
        input_features: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        ratings: Tensor | None = None,
        sample_weights: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
    ) -> EmotionOutput:
        """Classify a batch, and compute the loss if it has labels or ratings. `return_dict=False` gives a tuple.

        Args:
            input_features: (batch, frames, bands, 3), from the feature extractor.
            attention_mask: (batch, frames), with 0 for padding. Without it, frames of zeros are padding.
            labels: (batch,) class numbers, with -100 where the class is unknown.
            ratings: (batch, len(config.ratings)) from 0 to 1, with NaN where a rating is unknown.
            sample_weights: (batch,) weights of the cross-entropy, with a mean of about 1.
            output_attentions: Add `attentions`, one tensor of (batch, heads, tokens, tokens). The tokens are the
                rows of the bilinear matrix, then the LSTM's frames. Padding has the weight 0.
            output_hidden_states: Add `hidden_states`, each convolution's (batch, frames, bands * channels).
        """
        if output_attentions is None:
            output_attentions = self.config.output_attentions
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        if output_attentions and not self.config.num_attention_heads:
            raise ValueError("This variant of the BCNN has no attention. Use single-head or multi-head.")
        if attention_mask is None:
            attention_mask = input_features.flatten(2).any(-1)
        encoding = self.encoder.encode(unpad(input_features, attention_mask), output_attentions, output_hidden_states)
        seconds = count_seconds(attention_mask.sum(1))
        output = self._classify(encoding.embeddings, labels, ratings, sample_weights, encoding.attentions, seconds)
        return replace(output, hidden_states=encoding.hidden_states)
