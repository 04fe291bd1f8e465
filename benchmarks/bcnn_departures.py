"""The small BCNN from scratch on EMO-DB, with two advantages that the paper's protocol does not give it.

python benchmarks/bcnn_departures.py EMO-DB/ -o DIR [--repeats 3]

Each speaker's mean spectrum is subtracted from their spectrograms, the test speaker's too. All nine other speakers
train, where the paper keeps one to choose the epoch. A rerun goes on where it stopped.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import hf_emotion
from hf_emotion.corpora.splits import column
from hf_emotion.evaluation.report import score_results
from hf_emotion.training.recognition.bcnn import BcnnTraining
from hf_emotion.utils.files import write_json


class CentredTraining(BcnnTraining):
    def _read(self, rows, copies):
        """`rows` must hold all the clips of their speakers."""
        clips = list(super()._read(rows, copies))
        speakers = column(self.corpus, "speaker")[rows]
        means = {
            name: np.concatenate([clips[row][0].features for row in np.flatnonzero(speakers == name)]).mean(0)
            for name in set(speakers)
        }
        for versions, name in zip(clips, speakers, strict=True):
            yield [replace(clip, features=clip.features - means[name]) for clip in versions]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="the folder of EMO-DB")
    parser.add_argument("-o", "--output-dir", type=Path, required=True, help="a folder for each fold's predictions")
    parser.add_argument("--repeats", type=int, default=1, help="the number of seeds (default: 1)")
    args = parser.parse_args()
    args.output_dir.mkdir(parents=True, exist_ok=True)
    corpus = hf_emotion.load_corpus("emodb", args.root)
    speakers = column(corpus, "speaker")
    training = CentredTraining(corpus, hf_emotion.Recipe("bcnn"))
    rows, results, fold_uars = [], [], []
    for seed in range(args.repeats):
        training.recipe = replace(training.recipe, seed=seed)
        for name in sorted(set(speakers)):
            test, train = np.flatnonzero(speakers == name), np.flatnonzero(speakers != name)
            if not (file := args.output_dir / f"{name}-{seed}.json").exists():
                with TemporaryDirectory() as folder:
                    model = training.fit(train, Path(folder), validation=train[::10])
                write_json(file, training.predict(model, test))
            rows += test.tolist()
            results += (predictions := json.loads(file.read_text()))
            fold_uars.append(score_results(corpus.select(test), predictions)["uar"])
    scores = score_results(corpus.select(rows), results)
    uar, low, high, mean = (100 * x for x in (scores["uar"], *scores["uar_interval"], np.mean(fold_uars)))
    print(f"UAR {uar:.1f} ({low:.1f} to {high:.1f}); mean of the folds {mean:.1f}")


if __name__ == "__main__":
    main()
