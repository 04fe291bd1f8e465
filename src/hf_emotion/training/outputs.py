"""Output folders: a model in one is kept, and a checkpoint in one is resumed."""

import json
import shutil
from pathlib import Path
from typing import Any

RUN_FOLDER = ".training"
MODEL_FILES = ("config.json", "*.safetensors", "pytorch_model*.bin", "llm.pt")


def require_no_model(folder: str | Path) -> None:
    half_moved = Path(folder, RUN_FOLDER, "model").exists()  # `publish` was interrupted
    if not half_moved and any(any(Path(folder).glob(pattern)) for pattern in MODEL_FILES):
        raise FileExistsError(f"{folder} already holds a model. Choose another folder, or pass --overwrite.")


def last_checkpoint(folder: str | Path) -> str | None:
    """The state is written last, so a checkpoint that has all of it is whole."""
    states = Path(folder).glob("checkpoint-*/trainer_state.json")
    whole = [path.parent for path in states if path.read_bytes().rstrip().endswith(b"\n}")]
    return str(max(whole, key=lambda path: int(path.name.partition("-")[2]))) if whole else None


def write_json(path: Path, value: Any) -> None:
    """Whole or not at all."""
    part = path.with_name(f"{path.name}.part")
    part.write_text(json.dumps(value, indent=2) + "\n")
    part.replace(path)


def publish(model: Any, scores: dict[str, Any], scratch: Path, heads_only: bool) -> None:
    """Save a model beside `scratch`, and delete that. Files are moved into place whole, so none is ever half there."""
    model.save_pretrained(scratch / "model", heads_only=heads_only)
    write_json(scratch / "model" / "validation.json", scores)
    for file in (scratch / "model").iterdir():
        file.replace(scratch.parent / file.name)
    shutil.rmtree(scratch)
