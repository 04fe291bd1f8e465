"""One recording on its way through the pipeline. Its failure is kept, so that it does not stop the others."""

from collections.abc import Callable, Iterator

from ...audio.reading import AudioError, AudioSource
from ...audio.recording import Recording
from ...audio.speech import Window
from .scoring import ScoredWindow
from .speakers import Result


class Reading:
    """Iterating opens the source, and yields what its `Recording` yields.

    Attributes:
        windows: the place for its windows, once they are scored.
        spans_with_text: the numbers of the supplied segments whose words are known.
    """

    _outcome: Recording | AudioError

    def __init__(self, source: AudioSource | AudioError, open_source: Callable[[AudioSource], Recording]) -> None:
        self.windows: list[ScoredWindow] = []
        self.spans_with_text: set[int] = set()
        self._source = source
        self._open = open_source

    def __iter__(self) -> Iterator[tuple[int, int, Window]]:
        try:
            if isinstance(self._source, AudioError):
                raise self._source
            self._outcome = recording = self._open(self._source)
            self.spans_with_text = {n for n, segment in enumerate(recording.segments or ()) if segment.text is not None}
            yield from recording
        except AudioError as error:
            self._outcome = error

    def results(self, describe: Callable[[Recording, list[ScoredWindow]], list[Result]]) -> list[Result] | AudioError:
        """Return what `describe` makes of the recording once it has been read, or else the reason why it failed."""
        if isinstance(self._outcome, AudioError):
            return self._outcome
        try:
            return describe(self._outcome, self.windows)
        except AudioError as error:
            return error
