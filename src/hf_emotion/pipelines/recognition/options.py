"""What a call to the recognition pipeline takes, and the checks on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ...audio.reading import AudioSource
from ...audio.segments import Segments, read_segments
from ...emotions import select_labels
from ...models.recognition_base.configuration_recognizer import RecognizerConfig
from ...utils.options import check_options

BASELINE_MODES = ("auto", "off")
CLIP_KEYS = {"raw", "array", "bytes", "path", "audio"}  # a dict with one of these is a clip, not clips by speaker


@dataclass(frozen=True)
class Options:
    """The keyword arguments of a call to the recognition pipeline. The constructor takes them too, as defaults.

    Args:
        return_timestamps: add `segments`, one for each window of speech, and the `episodes` that they form.
        channel: a channel's number from 0, "mix" for their mean, or "each" for a list with one result per channel.
            By default the channels are mixed, except that a timeline or a summary keeps two people apart.
        channel_names: the speaker on each channel, such as `["agent", "caller"]`.
        segments: score these spans only. They can be a diariser's turns or a transcript, as a file or a list.
        return_summary: add `summary`, a list with one row for each speaker.
        baseline: "auto" scores each speaker against their usual voice in the recording, and "off" scores each window
            alone. Clips of the speaker's ordinary speech give that voice directly; for several speakers, pass a dict
            from the name or channel to the clips.
        transcribe: add the words to each segment, as `text`. This implies `return_timestamps`.
        language: the language to transcribe, such as "en". By default it is detected for each window.
        labels: renormalise the scores over these emotions.
        top_k: keep only this many of the highest `scores`.
        min_confidence: the label is None where its probability is lower than this.
        return_embedding: add `embedding`, the encoder's pooled features.
        on_error: "raise", or "report" to get `file` and `error` for a bad recording and go on.
        batch_size: windows per batch. The default is 32 on an accelerator; on a CPU, 1 or for a small BCNN 8.
        shard: divide the recordings among the launched processes, which all make this call and get all results.
    """

    return_timestamps: bool = False
    channel: int | str | None = None
    channel_names: Sequence[str] | None = None
    segments: Segments | None = None
    return_summary: bool = False
    baseline: str | AudioSource | Sequence[AudioSource] | Mapping[str | int, AudioSource] = "auto"
    transcribe: bool = False
    language: str | None = None
    labels: Sequence[str] | None = None
    top_k: int | None = None
    min_confidence: float = 0.0
    return_embedding: bool = False
    on_error: str = "raise"
    batch_size: int | None = None
    shard: bool = False

    @property
    def returns_segments(self) -> bool:
        return self.return_timestamps or self.transcribe or self.segments is not None

    @property
    def uses_baseline(self) -> bool:
        return not (isinstance(self.baseline, str) and self.baseline == "off")

    @property
    def ordinary_clips(self) -> Mapping[str | None, object]:
        """The clips in `baseline`, by the speaker's name or channel. None stands for the only speaker."""
        if isinstance(self.baseline, str) and self.baseline in BASELINE_MODES:
            return {}
        if isinstance(self.baseline, Mapping) and not CLIP_KEYS & self.baseline.keys():
            return {str(speaker): clips for speaker, clips in self.baseline.items()}
        return {None: self.baseline}


def parse_options(given: Mapping[str, Any], config: RecognizerConfig) -> dict[str, Any]:
    """Check the options that a caller gave for a model with `config`, and return them in the form of `Options`."""
    check_options(given, [field.name for field in fields(Options)])
    options = Options(**given)
    parsed = dict(given)
    if not (options.channel in (None, "each", "mix") or _is_at_least(options.channel, 0)):
        raise ValueError(f'Unknown channel {options.channel!r}. Use a number from 0, "each" or "mix".')
    if not 0 <= options.min_confidence <= 1:
        raise ValueError(f"min_confidence is a probability from 0 to 1, not {options.min_confidence}.")
    if options.top_k is not None and not _is_at_least(options.top_k, 1):
        raise ValueError(f"top_k is a whole number from 1, or None for all scores, not {options.top_k!r}.")
    if options.baseline is None or isinstance(options.baseline, bool):
        raise ValueError(f'baseline is "auto", "off" or clips of ordinary speech, not {options.baseline}.')
    if options.ordinary_clips and not config.has_baseline:
        raise ValueError('This model has no speaker baseline, so baseline can be "auto" or "off", but not clips.')
    if options.channel_names is not None:
        parsed["channel_names"] = _parse_names(options.channel_names, options.channel)
    if options.labels is not None:
        parsed["labels"] = select_labels(options.labels, config.labels)
    if options.segments is not None:
        parsed["segments"] = read_segments(options.segments)
    return parsed


def _is_at_least(value: object, least: int) -> bool:
    return isinstance(value, int) and value >= least


def _parse_names(given: str | Sequence[str], channel: int | str | None) -> list[str]:
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given)]
    if len(names) < 2 or not all(names) or len(set(names)) < len(names):
        raise ValueError(f"channel_names needs a different name for each channel, as in agent,caller, not {given!r}.")
    if channel == "mix":
        raise ValueError('Mixed channels have no names. Leave out either channel="mix" or channel_names.')
    return names
