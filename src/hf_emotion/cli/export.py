"""Write a recogniser as an ONNX file: a waveform in, named probabilities out."""

import argparse
from pathlib import Path

import hf_emotion

from .arguments import load_recognizer
from .output import print_json, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", default="default", help="a folder or Hub id (default: the bundled model)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="ends in .onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that is already there")


def run(args: argparse.Namespace) -> int:
    hf_emotion.export_onnx(model := load_recognizer(args.model), args.output, args.overwrite)
    size = args.output.stat().st_size
    if args.json:
        print_json({"file": str(args.output), "labels": model.config.labels, "bytes": size})
    else:
        print(printable(f"{args.output}: {size / 1e6:.1f} MB; {', '.join(model.config.labels)}"))
    return 0
