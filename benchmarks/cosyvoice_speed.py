"""CosyVoice at its published sizes: tokens per second, each stage's real-time factor, and a LoRA Emo-DPO step.

    python benchmarks/cosyvoice_speed.py FOLDER

FOLDER needs only the published yaml, and for version 2 CosyVoice-BlankEN/config.json: the weights are random.
Every text has 20 tokens and gives five seconds of speech.
"""

import argparse
import resource
import time
from tempfile import TemporaryDirectory

import torch
from peft import LoraConfig

import hf_emotion
from hf_emotion.cli.output import print_table
from hf_emotion.models.codec_tts.processing_codec_tts import train_tokenizer
from hf_emotion.models.cosyvoice import published
from hf_emotion.models.cosyvoice.processing_cosyvoice import DECODER_PARTS
from hf_emotion.models.loading import Source

SECONDS, TEXT_TOKENS = 5, 20


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def generation_seconds(model, rows, tokens):
    text, bounds = torch.randint(1_000, (rows, TEXT_TOKENS)), torch.tensor([[tokens, tokens]] * rows)
    seconds, spoken = timed(model.generate, text, torch.ones_like(text), bounds, seed=range(rows))
    return seconds * rows * tokens / sum(len(speech.tokens) for speech in spoken)  # version 2 can end early


def step_seconds(model, tokens):
    model.processor.tokenizer = train_tokenizer([])
    sides = torch.randint(model.config.speech_vocab_size, (6, 2, tokens)).tolist()
    rows = [{"text": "a" * TEXT_TOKENS, "emotion": "sad", "chosen": a, "rejected": b} for a, b in sides]
    with TemporaryDirectory() as folder:
        args = hf_emotion.EmoDPOConfig(folder, per_device_train_batch_size=2, num_train_epochs=1, save_strategy="no")
        lora = LoraConfig(r=16, **model.lora_options())
        trainer = hf_emotion.EmoDPOTrainer(model, args=args, train_dataset=rows, peft_config=lora)
        return timed(trainer.train)[0] / trainer.state.global_step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--batch-size", type=int, default=16)
    args = parser.parse_args()
    source, tree = published.open_checkpoint(Source.of(args.folder))
    settings = published.decoder_settings(tree)
    config = hf_emotion.CosyVoiceConfig(**published.config_fields(tree, source))
    model = hf_emotion.CosyVoiceForConditionalGeneration(config).eval()
    model.processor = hf_emotion.CosyVoiceProcessor.from_published(source, tree)
    tokens = SECONDS * settings["flow"]["input_frame_rate"]
    generation_seconds(model, 1, 5)
    alone, batched = (generation_seconds(model, rows, tokens) / rows for rows in (1, args.batch_size))
    flow, hift = (part(settings[name], config.version).eval() for name, part in DECODER_PARTS.items())
    with torch.inference_mode():
        speech, generator = torch.randint(config.speech_vocab_size, (tokens,)), torch.Generator()
        flow_seconds, mel = timed(flow, speech, torch.randn(192), speech[:0], torch.zeros(0, 80), generator)
        hift_seconds, _ = timed(hift, mel, generator)
    del flow, hift
    figures = {
        "tokens/s, one text": tokens / alone,
        f"tokens/s, {args.batch_size} texts": tokens / batched,
        "batching's gain": alone / batched,
        "real-time factor, language model": alone / SECONDS,
        "real-time factor, flow": flow_seconds / SECONDS,
        "real-time factor, vocoder": hift_seconds / SECONDS,
        "LoRA Emo-DPO step of two pairs, s": step_seconds(model, tokens),
        "peak memory of it all, GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }
    print_table([f"CosyVoice {config.version}", "value"], [[name, f"{value:.2f}"] for name, value in figures.items()])


if __name__ == "__main__":
    main()
