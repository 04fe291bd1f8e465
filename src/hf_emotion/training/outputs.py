"""Output folders: a model in one is kept, and a checkpoint in one is resumed."""

import json
import shutil
from pathlib import Path
from typing import Any

RUN_FOLDER = ".training"
MODEL_FILES = ("config.json", "*.safetensors", "pytorch_model*.bin", "llm.pt")


def require_no_model(folder: str | Path) -> None:
    if any(any(Path(folder).glob(pattern)) for pattern in MODEL_FILES):
        raise FileExistsError(f"{folder} already holds a model. Choose another folder, or pass --overwrite.")


def last_checkpoint(folder: str | Path) -> str | None:
    """The state is written last, so a checkpoint that has it is whole."""
    whole = [path.parent for path in Path(folder).glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.partition("-")[2]))) if whole else None


def write_json(path: Path, value: Any) -> None:
    """Whole or not at all."""
    part = path.with_name(f"{path.name}.part")
    part.write_text(json.dumps(value, indent=2) + "\n")
    part.replace(path)


def publish(model: Any, scores: dict[str, Any], scratch: Path, heads_only: bool) -> None:
    """Save a model beside `scratch`, and delete that. Files are moved into place whole, so none is ever half there."""
    model.save_pretrained(scratch / "model", heads_only=heads_only)
    (scratch / "model" / "validation.json").write_text(json.dumps(scores, indent=2) + "\n")
    for file in (scratch / "model").iterdir():
        file.replace(scratch.parent / file.name)
    shutil.rmtree(scratch)
