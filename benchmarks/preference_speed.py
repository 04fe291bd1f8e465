"""Preference pairs per second and peak memory of `EmoDPOTrainer` against TRL's stock `DPOTrainer`.

    python benchmarks/preference_speed.py tess TESS/ [--language-model HuggingFaceTB/SmolLM2-135M-Instruct]

Both train the same body on the same pairs in float32, without checkpointing and with the reference cached. The stock
trainer gets the usual text model with the codes added to its vocabulary. Each run has a process of its own.
"""

import argparse
import copy
import json
import resource
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
import trl
from datasets import Dataset
from transformers import AutoModelForCausalLM, TrainerCallback

import hf_emotion
from hf_emotion import CodecTtsForConditionalGeneration as CodecTts
from hf_emotion.cli.output import print_table

SETTINGS = {"precompute_ref_log_probs": True, "bf16": False, "activation_checkpointing": False, "save_strategy": "no"}
SETTINGS |= {"disable_tqdm": True, "report_to": "none", "num_train_epochs": 1, "use_cpu": True}


class Tokenized(trl.DPOTrainer):
    """The stock trainer, but for its tokenising of text."""

    def _prepare_dataset(self, dataset, *unused):
        return dataset


class Clock(TrainerCallback):
    """Times every step but the first."""

    def __init__(self):
        self.ends = []

    def on_step_end(self, *args, **kwargs):
        self.ends.append(time.perf_counter())


def stock_trainer(model, rows, folder, batch):
    processor, config = model.processor, copy.deepcopy(model.config.text_config)
    text, codes, books = config.vocab_size, model.config.speech_vocab_size, model.config.frame_tokens
    config.vocab_size += books * codes + 1

    def ids(speech):
        return [text + step % books * codes + token for step, token in enumerate(speech)] + [config.vocab_size - 1]

    pairs = []
    for row in rows:
        prompt = processor.prompt_ids(processor.prompt(row["text"], row["emotion"]))
        pairs += [
            {"prompt_ids": prompt, "chosen_ids": ids(row["chosen"]), "rejected_ids": ids(r)} for r in row["rejected"]
        ]
    options = {"f_divergence_type": "js_divergence", "loss_type": ["sigmoid", "sft"], "pad_to_multiple_of": None}
    args = trl.DPOConfig(folder, per_device_train_batch_size=batch, **options, **SETTINGS)
    body = AutoModelForCausalLM.from_config(config)
    return Tokenized(body, None, args, None, Dataset.from_list(pairs), None, processor.tokenizer)


def measure(args, job):
    corpus = hf_emotion.load_corpus(args.corpus, args.root)
    options = {"position_tokens": 1} if job["trainer"] != "frames" else {}
    if args.language_model:
        model = CodecTts.from_language_model(args.language_model, **options)
    else:
        model = CodecTts.from_scratch(list(corpus["text"]), **options)
    rows = json.load(sys.stdin)
    del model.processor.codec
    pairs = sum(len(row["rejected"]) for row in rows)
    with TemporaryDirectory() as folder:
        if job["trainer"] == "stock":
            trainer = stock_trainer(model, rows, folder, job["pairs"])
            del model
        else:
            size = max(job["pairs"] * len(rows) // pairs, 1)
            config = hf_emotion.EmoDPOConfig(folder, per_device_train_batch_size=size, rejected="all", **SETTINGS)
            trainer = hf_emotion.EmoDPOTrainer(model, args=config, train_dataset=rows)
        trainer.add_callback(clock := Clock())
        trainer.train()
    speed = pairs / len(clock.ends) / np.diff(clock.ends).mean()
    print(json.dumps([speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("root", nargs="?")
    parser.add_argument("--language-model", help="default: the small new Llama")
    parser.add_argument("--pairs", type=int, default=72, help="how many each run trains on")
    parser.add_argument("--batches", type=int, nargs="+", default=[6, 12], help="pairs a step; each side's best counts")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        return measure(args, args.job)

    corpus = hf_emotion.load_corpus(args.corpus, args.root).sort(["speaker", "sentence"])
    clips = hf_emotion.tokenize_corpus(corpus.take(4 * args.pairs), CodecTts.from_scratch([]).processor).rows
    groups = hf_emotion.preference_groups(clips).rows.remove_columns("speaker").shuffle(0).to_list()
    modes = {
        "one": [
            group | {"rejected": [group["rejected"][n % len(group["rejected"])]]}
            for n, group in enumerate(groups[: args.pairs])
        ]
    }
    modes["all"] = groups[: args.pairs // len(groups[0]["rejected"])]
    table = []
    for mode, rows in modes.items():
        stock = None
        for trainer in ("stock", "interleaved", "frames"):
            runs = []
            for pairs in args.batches:
                command = [sys.executable, *sys.argv, "--job", json.dumps({"trainer": trainer, "pairs": pairs})]
                done = subprocess.run(command, input=json.dumps(rows), text=True, stdout=subprocess.PIPE, check=True)
                runs.append((*json.loads(done.stdout.splitlines()[-1]), pairs))
            speed, memory, pairs = max(runs)
            stock = stock or speed
            table.append([mode, trainer, str(pairs), f"{speed:.2f}", f"{speed / stock:.1f}", f"{memory:.1f}"])
    print_table(["rejected", "trainer", "pairs a step", "pairs/s", "ratio", "peak GiB"], table)


if __name__ == "__main__":
    main()
