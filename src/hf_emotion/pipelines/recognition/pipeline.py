"""The `speech-emotion-recognition` pipeline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers import MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING, Pipeline, PreTrainedModel

from ...audio.channels import Call, may_be_call
from ...audio.inputs import is_collection, recordings
from ...audio.reading import AudioError, AudioSource, source_path
from ...audio.recording import Recording
from ...audio.segments import Segment
from ...features.embedder import Embedder, resolve_precision
from ...features.workers import Workers
from ...models.foreign_classifier import ForeignRecognizer
from ...models.pretrained import WholeModel
from ...models.recognition_base.modeling_recognizer import Recognizer
from ..base import ModelPipeline, unwrap_model
from .live import LiveAudio, live_segments, live_source
from .options import Options, parse_options
from .reading import Reading
from .results import recording_results
from .scoring import ScoredWindow, Scorer
from .speakers import Result
from .transcription import DEFAULT_TRANSCRIBER, Transcriber

# An error in a recording's place is raised or reported as that recording's.
Inputs = AudioSource | AudioError | Iterable[AudioSource | AudioError]


class SpeechEmotionRecognitionPipeline(ModelPipeline):
    """Recognises the emotion in recordings of any format and length, and in live audio.

    Args:
        model: a recogniser from this library, or any model that `AutoModelForAudioClassification` loads.
        precision: "auto", "int8", "bfloat16" or "float32". A stated `dtype` turns "auto" off.
        transcriber: the speech recogniser for `transcribe=True`, as a folder, a Hub id or an
            `automatic-speech-recognition` pipeline. It is loaded when it is first needed.
        kwargs: those of `transformers.Pipeline`, such as `device`, and defaults for any of the call's `Options`.

    Example:
        recognizer = pipeline("speech-emotion-recognition")
        result = recognizer("call.wav", return_timestamps=True, channel_names=["agent", "caller"])
        for episode in result["episodes"]:
            print(episode["start"], episode["speaker"], episode["label"])
    """

    def __init__(
        self,
        model: PreTrainedModel,
        precision: str = "auto",
        transcriber: str | Pipeline = DEFAULT_TRANSCRIBER,
        **kwargs: Any,
    ) -> None:
        if precision == "auto" and isinstance(kwargs.get("dtype"), torch.dtype):
            precision = "float32"  # which runs the weights as they were loaded
        model = unwrap_model(model)
        if _is_foreign_classifier(model):
            model = ForeignRecognizer.from_loaded(model, kwargs.pop("feature_extractor", None))
        super().__init__(model, Recognizer, "an emotion recogniser or another audio classifier", **kwargs)
        self.precision = resolve_precision(precision, self.device, bool(self.model.encoder.int8_linears))
        self.transcriber = transcriber

    def __call__(self, inputs: Inputs, **options: Any) -> Any:
        """Recognise the emotion in one recording or several.

        Args:
            inputs: a path, bytes, a file object or `{"raw": samples, "sampling_rate": Hz}`; or a folder, a list or a
                dataset of them.
            options: any of `Options`, such as `return_timestamps=True`.

        Returns:
            A dict for one recording, and a flat list of dicts for several or with `channel="each"`.
        """
        scorer = self._scorer(options)
        results = list(self._results(inputs, scorer, may_wait=False))
        return results if scorer.options.channel == "each" or is_collection(inputs) else results[0]

    def stream(self, inputs: Inputs, **options: Any) -> Iterator[Result]:
        """Yield the results of a call one by one, in order, each as soon as it is ready.

        Example:
            for result in recognizer.stream("calls/", on_error="report"):
                print(result["file"], result.get("label"), result.get("error"))
        """
        return self._results(inputs, self._scorer(options), may_wait=not isinstance(inputs, Sized))

    def live(self, chunks: LiveAudio, sampling_rate: int | None = None, **options: Any) -> Iterator[Result]:
        """Yield each segment of a live stream as soon as it is decided, which is about a second after a turn ends.

        Args:
            chunks: arrays of samples of any length, with one channel or several, or the bytes of 16-bit mono samples.
                It can also be a binary stream in a format that states its own rate, such as WAV or Ogg.
            sampling_rate: the rate of the chunks, in Hz.
            options: any of `Options`, except `segments` and `return_summary`.

        Example:
            for segment in recognizer.live(microphone_chunks, sampling_rate=48_000):
                print(segment["start"], segment["end"], segment["label"])
        """
        scorer = self._scorer(options)
        if scorer.options.segments is not None or options.get("return_summary"):
            raise ValueError("Live audio takes no segments and gives no summary. They need the finished recording.")
        return live_segments(_open(live_source(chunks, sampling_rate), scorer.options, live=True), scorer)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, parse_options(options, self.model.config), {}

    def _scorer(self, options: Mapping[str, Any]) -> Scorer:
        """Gather everything that one call needs, so that calls from several threads share no state."""
        given = {"batch_size": self._batch_size} | self._forward_params | options
        chosen = Options(**parse_options(given, self.model.config))
        if chosen.return_embedding and isinstance(self.model, ForeignRecognizer):
            raise ValueError("Only the recognisers of this library return embeddings.")
        self.model.eval()
        embedder = self.derived("embedder", lambda: Embedder(self.model.encoder, self.precision), self.model.encoder)
        transcriber = None
        if chosen.transcribe:
            name = f"transcriber {self.transcriber if isinstance(self.transcriber, str) else id(self.transcriber)}"
            transcriber = self.derived(name, lambda: Transcriber(self.transcriber, self.device))
        return Scorer(self.model, embedder, chosen, transcriber)

    def _results(self, inputs: Inputs, scorer: Scorer, may_wait: bool) -> Iterator[Result]:
        """`may_wait` says that the next input can be long in coming, and that no result should wait for it."""
        options = scorer.options
        is_only = not is_collection(inputs)

        def recognise(sources: list[AudioSource | AudioError]) -> list[list[Result] | AudioError]:
            readings = [Reading(source, lambda s: self.preprocess(s, options, is_only)) for source in sources]
            self._forward(readings, scorer, scoring, transcribing)
            return [reading.results(partial(self.postprocess, scorer=scorer)) for reading in readings]

        batch_size = options.batch_size or (self.model.encoder.cpu_batch if self.device.type == "cpu" else None)
        scoring = Workers(scorer.score, self.device, batch_size)
        transcribing = Workers(lambda jobs: [scorer.keep(*job) for job in jobs], self.device, batch_size=1)
        with scoring, transcribing:
            for results in scoring.map_groups(recognise, recordings(inputs), options.shard, live=may_wait):
                if not isinstance(results, AudioError):
                    yield from results
                elif options.on_error == "raise":
                    raise results
                else:
                    yield {"file": results.file, "error": str(results)}

    def preprocess(self, source: AudioSource, options: Options, is_only: bool) -> Recording:
        segments = None if options.segments is None else options.segments.of(source_path(source), only=is_only)
        return _open(source, options, segments)

    def _forward(self, readings: list[Reading], scorer: Scorer, scoring: Workers, transcribing: Workers) -> None:
        """Score the windows of some recordings, which may share batches, and give each recording its own."""
        found = ((reading, *window) for reading in readings for window in reading)
        jobs = (
            (reading, (channel, span, window, score, span in reading.spans_with_text))
            for (reading, channel, span, window), score in scoring.map_windows(found, lambda item: item[-1].samples)
            if score.is_speech
        )
        if scorer.options.transcribe:
            for (reading, _), kept in transcribing.map_windows(jobs, lambda item: item[1]):
                reading.windows.append(kept)
        else:
            for reading, job in jobs:
                reading.windows.append(scorer.keep(*job))

    def postprocess(self, recording: Recording, windows: list[ScoredWindow], scorer: Scorer) -> list[Result]:
        if scorer.options.on_error == "raise":  # a caller who asks for reports reads the loss from the result
            recording.warn_of_loss()
        return recording_results(recording, windows, scorer)


def _is_foreign_classifier(model: nn.Module) -> bool:
    if isinstance(model, WholeModel) or not isinstance(model, PreTrainedModel):
        return False
    known = MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING.get(type(model.config), ())
    return isinstance(model, known) or type(model).__name__.endswith("Classification")  # which covers remote code


def _open(
    source: AudioSource, options: Options, segments: Sequence[Segment] | None = None, live: bool = False
) -> Recording:
    """Decide which channels of a source are scored, and whether they are mixed."""
    names = options.channel_names
    wants_speakers = live or options.returns_segments or options.return_summary or names is not None
    if options.channel is None and wants_speakers and (live or may_be_call(source, named=names is not None)):
        return Call(source, segments, live, speakers=len(names) if names else None)
    return Recording(source, None if options.channel == "mix" else options.channel, segments, live)
