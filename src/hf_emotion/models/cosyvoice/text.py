"""The two versions' text tokenizers."""

from typing import Any

from transformers import AutoTokenizer

from ..loading import Source
from .published import QWEN_FOLDER

MARKERS = {1: "<endofprompt>", 2: "<|endofprompt|>"}
# Version 1 ships no tokenizer. It used Whisper's with 100 languages; this one has all of them but Cantonese.
WHISPER, CANTONESE, CANTONESE_ID = "openai/whisper-tiny", "<|yue|>", 50_358
QWEN_TOKENS, MARKER_ID = 151_643, 151_646
V2_SPECIAL_TOKENS = (
    *("<|endofprompt|>", "[breath]", "<strong>", "</strong>", "[noise]", "[laughter]", "[cough]", "[clucking]"),
    *("[accent]", "[quick_breath]", "<laughter>", "</laughter>", "[hissing]", "[sigh]", "[vocalized-noise]"),
    *("[lipsmack]", "[mn]"),
)


def published_tokenizer(source: Source, version: int) -> Any:
    if version == 1:
        tokenizer = AutoTokenizer.from_pretrained(WHISPER, **source.options)
        tokenizer.add_tokens([CANTONESE], special_tokens=True)
        return tokenizer
    for file in ("vocab.json", "merges.txt", "tokenizer_config.json"):
        source.require(f"{QWEN_FOLDER}/{file}")
    tokenizer = AutoTokenizer.from_pretrained(source.name, **source.arguments(QWEN_FOLDER))
    tokenizer.add_tokens(list(V2_SPECIAL_TOKENS), special_tokens=True)
    if tokenizer.vocab_size >= QWEN_TOKENS and tokenizer.convert_tokens_to_ids(MARKERS[2]) != MARKER_ID:
        raise ValueError(f"{source.name}/{QWEN_FOLDER} holds another Qwen tokenizer. Use the files that came with it.")
    return tokenizer


def text_ids(tokenizer: Any, text: str, version: int) -> list[int]:
    ids = tokenizer.encode(text, add_special_tokens=False)
    if version == 2:
        return ids
    added = tokenizer.convert_tokens_to_ids(CANTONESE)
    return [CANTONESE_ID if token == added else token + (token >= CANTONESE_ID) for token in ids]
