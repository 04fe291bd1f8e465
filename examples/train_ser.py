"""Train an emotion recogniser, and score it on held-out speakers.

python examples/train_ser.py --corpus emodb --output_dir out
accelerate launch examples/train_ser.py --corpus my_clips.csv --tuning lora --output_dir out
"""

import json
from dataclasses import dataclass, field

from transformers import HfArgumentParser

from hf_emotion import Recipe, load_corpus, train_recognizer
from hf_emotion.training.launch import join_processes


@dataclass
class ScriptArguments:
    corpus: str = field(metadata={"help": "a corpus's name, a manifest, a folder per emotion or a Hub dataset id"})
    output_dir: str
    root: str | None = field(default=None, metadata={"help": "the folder of a named corpus, or of a manifest's clips"})
    rating_range: list[float] = field(default_factory=lambda: [0, 1], metadata={"help": "the ratings' scale"})
    heads_only: bool = False
    overwrite: bool = False


def main() -> None:
    args, recipe = HfArgumentParser((ScriptArguments, Recipe)).parse_args_into_dataclasses()
    with (state := join_processes()).main_process_first():
        corpus = load_corpus(args.corpus, args.root, rating_range=args.rating_range)
    scores = train_recognizer(corpus, args.output_dir, recipe, heads_only=args.heads_only, overwrite=args.overwrite)
    state.print(json.dumps(scores))


if __name__ == "__main__":
    main()
