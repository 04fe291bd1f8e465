"""Cross-validate a recipe, keeping each speaker in one fold."""

import argparse

import hf_emotion

from .arguments import add_corpus_arguments, add_recipe_arguments, corpus_from, recipe_from
from .output import print_json, print_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_corpus_arguments(parser)
    folds = "a number, or a column such as speaker (default: the column 'fold' if there is one, else 5)"
    parser.add_argument("--folds", metavar="F", help=folds)
    protocols = "standard, or paper: one speaker tests, one validates and the rest train"
    parser.add_argument("--protocol", default="standard", help=protocols)
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="train each fold with N seeds")
    parser.add_argument("--only", metavar="FOLD", help="run just this fold")
    parser.add_argument("-o", "--output-dir", metavar="DIR", help="save each clip's prediction and a confusion matrix")
    add_recipe_arguments(parser)


def run(args: argparse.Namespace) -> int:
    recipe, on_fold = recipe_from(args), print_json if args.json else lambda scores: None
    options = {name: getattr(args, name) for name in ("protocol", "repeats", "only")}
    scores = hf_emotion.cross_validate(
        corpus_from(args), recipe, args.folds, args.output_dir, on_fold=on_fold, **options
    )
    return print_scores(scores, args.json)
