"""A user's own clips, sorted into one folder per emotion."""

from pathlib import Path

from ..audio.files import audio_files
from .schema import SPLITS, Row

LAYOUT = "[split/]emotion/[speaker/]clip"


def folder_rows(root: Path) -> dict[str, Row]:
    """Read `root/[split/]emotion/[speaker/]clip`."""
    rows = {}
    for path in audio_files(root):
        relative = path.relative_to(root)
        folders = list(relative.parts[:-1])
        split = folders.pop(0) if folders and folders[0].casefold() in SPLITS else None
        if not folders:
            raise ValueError(f"{path} is in no emotion's folder. Arrange the clips as {LAYOUT}, or list them in a CSV.")
        rows[str(path)] = {
            "audio": path.absolute(),
            "id": relative.as_posix(),
            "emotion": folders[0],
            "speaker": folders[1] if len(folders) > 1 else None,
            "split": split,
        }
    if not rows:
        raise ValueError(f"{root} holds no recordings. Expected {LAYOUT}.")
    return rows
