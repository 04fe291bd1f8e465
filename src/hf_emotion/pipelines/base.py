"""What our pipelines have in common."""

from typing import Any

from transformers import Pipeline


class ModelPipeline(Pipeline):
    """A pipeline whose model brings its own processor."""

    _load_processor = _load_image_processor = _load_video_processor = False
    _load_feature_extractor = _load_tokenizer = False

    def __init__(self, model: Any, kind: type, expected: str, **kwargs: Any) -> None:
        model = model.get_base_model() if hasattr(model, "get_base_model") else model  # with its adapters in place
        if not isinstance(model, kind):
            raise ValueError(f"Expected {expected}, found a {type(model).__name__}.")
        kwargs.pop("local_files_only", None)
        super().__init__(model, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        return self.model.push_to_hub(repo_id, **options)
