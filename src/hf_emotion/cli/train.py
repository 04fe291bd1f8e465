"""Train a recogniser, and score it on held-out speakers."""

import argparse

import hf_emotion

from .arguments import add_corpus_arguments, add_recipe_arguments, corpus_from, recipe_from
from .output import print_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    parser.add_argument("-o", "--output-dir", required=True, metavar="DIR", help="where the model is saved")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is already there")
    parser.add_argument("--heads-only", action="store_true", help="save the encoder's name in place of its weights")
    add_recipe_arguments(parser)


def run(args: argparse.Namespace) -> int:
    recipe = recipe_from(args)
    scores = hf_emotion.train_recognizer(
        corpus_from(args), args.output_dir, recipe, heads_only=args.heads_only, overwrite=args.overwrite
    )
    return print_scores(scores, args.json)
