"""The BCNN paper's five variants on EMO-DB, under its protocol, beside its figures. A rerun goes on where it stopped.

python benchmarks/bcnn_ablation.py EMO-DB/ -o DIR [--preset paper] [--variants multi-head --repeats 3] [--from BCNN]

With --from, that network is tuned in each fold. Neither it nor its teacher may have seen EMO-DB.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import hf_emotion
from hf_emotion.evaluation.scores import class_scores

PAPER_UAR = {"cnn": 70.36, "bcnn": 72.28, "blstm": 79.21, "single-head": 82.95, "multi-head": 87.09}


def centred_uar(predictions):
    """Return the UAR once each test speaker's mean log-probabilities are subtracted, which the paper does not do."""
    table = pd.read_csv(predictions, dtype={"speaker": str})
    scores = np.log(table.filter(like="score_"))
    scores -= scores.groupby([table[name] for name in ("speaker", "seed") if name in table]).transform("mean")
    return class_scores(table.emotion.tolist(), scores.idxmax(axis=1).str.removeprefix("score_").tolist())["uar"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the folder of EMO-DB")
    parser.add_argument("-o", "--output-dir", type=Path, required=True, help="a folder for the folds and scores")
    parser.add_argument("--preset", default="small", help="the network's size: small (default), medium or paper")
    parser.add_argument("--variants", nargs="+", choices=PAPER_UAR, default=list(PAPER_UAR), help="which to run")
    parser.add_argument("--repeats", type=int, default=1, help="the number of seeds (default: 1)")
    parser.add_argument("--from", dest="base_model", help="a pretrained BCNN to tune, in place of the variants")
    parser.add_argument("--epochs", type=int, help="the number of epochs (default: the preset's)")
    parser.add_argument("--perturb", nargs="+", help="random changes to the spectrograms, as for hf-emotion train")
    args = parser.parse_args()
    corpus = hf_emotion.load_corpus("emodb", args.root)
    print("| Variant | UAR, pooled | Mean of the folds | Speakers centred | The paper |\n|---|---|---|---|---|")
    start = f"from-{Path(args.base_model).name}" if args.base_model else args.preset
    for variant in ["multi-head"] if args.base_model else args.variants:
        name = "-".join(str(part) for part in (variant, args.repeats, args.epochs, *(args.perturb or ())) if part)
        folder = args.output_dir / start / name
        if not (folder / "scores.json").exists():
            settings = {key: getattr(args, key) for key in ("preset", "base_model", "epochs", "perturb")}
            recipe = hf_emotion.Recipe("bcnn", variant=variant, **settings)
            hf_emotion.cross_validate(corpus, recipe, output_dir=folder, protocol="paper", repeats=args.repeats)
        scores = json.loads((folder / "scores.json").read_text())
        uar, low, high, mean = (100 * x for x in (scores["uar"], *scores["uar_interval"], scores["mean_fold_uar"]))
        centred = 100 * centred_uar(folder / "predictions.csv")
        cells = [f"{uar:.1f} ({low:.1f} to {high:.1f})", f"{mean:.1f}", f"{centred:.1f}", str(PAPER_UAR[variant])]
        print(f"| {start if args.base_model else variant} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
