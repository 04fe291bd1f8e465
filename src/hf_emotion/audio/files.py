"""Finding the recordings in a folder."""

import os
from pathlib import Path

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".rf64", ".flac", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph", ".wv"}
    | {".mp3", ".mp2", ".ogg", ".oga", ".opus", ".m4a", ".m4b", ".aac", ".ac3", ".wma", ".amr", ".gsm", ".mka", ".weba"}
    | {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".mpg", ".mpeg", ".3gp", ".ogv"}
)


def audio_files(folder: Path) -> list[Path]:
    """The recordings at any depth under a folder, sorted by path. Links are followed; hidden files are left out."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder.")
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = [name for name in folders if name[0] != "." and Path(parent, name).resolve() not in visited]
        parts = Path(parent).parts
        wanted = (name for name in names if name[0] != "." and name[name.rfind(".") :].lower() in AUDIO_SUFFIXES)
        found += [(*parts, name) for name in wanted]
    return [Path(*parts) for parts in sorted(found)]  # tuples sort as paths do, and far faster
