"""Train an emotion recogniser, and score it on held-out speakers.

python examples/train_ser.py --corpus emodb --output_dir out
accelerate launch examples/train_ser.py --corpus my_clips.csv --tuning lora --output_dir out
"""

import json

from transformers import HfArgumentParser

from hf_emotion import Recipe, load_corpus, train_recognizer
from hf_emotion.training.launch import ScriptArguments, join_processes


def main() -> None:
    args, recipe = HfArgumentParser((ScriptArguments, Recipe)).parse_args_into_dataclasses()
    with (state := join_processes()).main_process_first():
        corpus = load_corpus(args.corpus, args.root, rating_range=args.rating_range)
    scores = train_recognizer(corpus, args.output_dir, recipe, heads_only=args.heads_only, overwrite=args.overwrite)
    state.print(json.dumps(scores))


if __name__ == "__main__":
    main()
