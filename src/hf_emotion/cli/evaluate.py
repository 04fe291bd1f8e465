"""Score a trained model on a corpus."""

import argparse

import hf_emotion

from .arguments import add_corpus_arguments, add_inference_arguments, corpus_from, recognizer_from
from .output import print_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a folder, a Hub id, or 'default' for the bundled model")
    add_corpus_arguments(parser)
    parser.add_argument("--split", help="a split, or all (default: test if the corpus has one, else all)")
    parser.add_argument("--speakers", help="only these speakers, as in 13,14,15")
    parser.add_argument("--condition", help="degrade each clip first: telephone, or noise (white, 20 dB SNR)")
    parser.add_argument("-o", "--output-dir", metavar="DIR", help="save each clip's prediction and a confusion matrix")
    add_inference_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..corpora.splits import column, select_rows

    corpus = corpus_from(args)
    split = args.split or ("test" if "test" in column(corpus, "split") else "all")
    if split != "all":
        corpus = select_rows(corpus, "split", [split])
    if args.speakers:
        corpus = select_rows(corpus, "speaker", [name.strip() for name in args.speakers.split(",")])
    scores = hf_emotion.evaluate_recognizer(recognizer_from(args), corpus, args.labels, args.condition, args.output_dir)
    return print_scores(scores, args.json)
