"""The names of the emotions, their other spellings, and their place in valence, arousal and dominance."""

from collections.abc import Iterable, Sequence

RATINGS = ("valence", "arousal", "dominance")
# Model-labelled, after the usual circumplex. They stand in where a corpus has no ratings of its own.
COORDINATES = {
    "angry": (0.15, 0.85, 0.85),
    "bored": (0.35, 0.15, 0.40),
    "calm": (0.60, 0.15, 0.50),
    "contemptuous": (0.25, 0.48, 0.72),
    "disgusted": (0.20, 0.55, 0.65),
    "excited": (0.85, 0.90, 0.70),
    "fearful": (0.20, 0.75, 0.15),
    "frustrated": (0.25, 0.65, 0.68),
    "happy": (0.85, 0.70, 0.65),
    "neutral": (0.50, 0.40, 0.50),
    "sad": (0.20, 0.25, 0.20),
    "surprised": (0.65, 0.75, 0.45),
}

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
