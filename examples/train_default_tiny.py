"""Distil a recogniser into a BCNN, on corpora that allow commercial use. docs/distilling.md has the steps.

python examples/train_default_tiny.py CORPORA -o DIR [--teacher M] [--from BCNN] [--leave-out emodb]
"""

import argparse
import zlib
from pathlib import Path

from datasets import Dataset

from hf_emotion import DistillationRecipe, distill_recognizer
from hf_emotion.corpora.collection import EMOTIONAL, training_corpus
from hf_emotion.corpora.splits import column, with_column

VALIDATION_STEP = 25  # one speaker in this many validates


def distillation_corpus(folder: Path, leave_out: list[str]) -> Dataset:
    corpus = training_corpus(folder, leave_out, whole=["commonvoice", "killkan"])  # the most varied speech
    validates = [name and zlib.crc32(name.encode()) % VALIDATION_STEP == 0 for name in column(corpus, "speaker")]
    return with_column(corpus, "split", ["validation" if is_held_out else "train" for is_held_out in validates])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds the corpora, the rooms and the noises")
    parser.add_argument("-o", "--output-dir", type=Path, required=True, help="the folder in which to save the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is already in that folder")
    parser.add_argument("--teacher", default="default", help="the recogniser to imitate")
    parser.add_argument("--from", dest="base_model", help="the BCNN to start from (default: random weights)")
    parser.add_argument("--preset", default="small", help="without --from, the network's size")
    parser.add_argument("--variant", default=DistillationRecipe.variant, help="without --from, its variant")
    parser.add_argument("--epochs", type=int, default=10, help="the number of passes over the windows")
    parser.add_argument("--leave-out", nargs="+", default=[], choices=EMOTIONAL, help="corpora that are not to be used")
    args = parser.parse_args()
    recipe = DistillationRecipe(
        base_model=args.base_model,
        preset=None if args.base_model else args.preset,
        variant=args.variant,
        epochs=args.epochs,
        batch_size=64,
        balance=bool(args.base_model),  # the first stage learns from every window alike
        rooms=str(args.corpora / "rooms"),
        noises=str(args.corpora / "esc10"),
    )
    corpus = distillation_corpus(args.corpora, args.leave_out)
    print(distill_recognizer(args.teacher, corpus, args.output_dir, recipe, overwrite=args.overwrite))


if __name__ == "__main__":
    main()
