"""The names of the emotions, and the other spellings that corpora and users give them."""

from collections.abc import Iterable, Sequence

RATINGS = ("valence", "arousal", "dominance")

_ALIASES = {
    "angry": ("anger", "ang"),
    "bored": ("boredom", "bor"),
    "calm": ("calmness", "cal"),
    "contemptuous": ("contempt",),
    "disgusted": ("disgust", "dis"),
    "excited": ("excitement", "exc"),
    "fearful": ("fear", "fea", "afraid", "scared"),
    "frustrated": ("frustration", "fru"),
    "happy": ("happiness", "hap", "joy", "joyful"),
    "neutral": ("neutrality", "neu"),
    "sad": ("sadness",),
    "surprised": ("surprise", "sur", "ps", "pleasant surprise", "pleasant surprised"),
}
EMOTIONS = tuple(_ALIASES)
_CANONICAL = {alias: emotion for emotion, aliases in _ALIASES.items() for alias in (emotion, *aliases)}


def canonical_emotion(label: str) -> str:
    """Map "Anger", "ANG" and " angry" to "angry". A label of the user's own is only stripped."""
    return _CANONICAL.get(label.strip().casefold().replace("_", " "), label.strip())


def select_labels(wanted: str | Iterable[str] | None, available: Sequence[str]) -> list[str]:
    """Those of `available` that `wanted` names, in any spelling, as a list or with commas. None selects all."""
    if wanted is None:
        return list(available)
    known = {canonical_emotion(label).casefold(): label for label in available}
    names = [name for name in (wanted.split(",") if isinstance(wanted, str) else wanted) if name.strip()]
    unknown = [name for name in names if canonical_emotion(name).casefold() not in known]
    if unknown or not names:
        raise ValueError(f"Unknown labels {unknown}. The valid ones are: {', '.join(available)}.")
    chosen = {known[canonical_emotion(name).casefold()] for name in names}
    return [label for label in available if label in chosen]
