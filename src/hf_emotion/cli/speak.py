"""Speak a text in a chosen emotion."""

import argparse
import sys
from pathlib import Path

import hf_emotion

from ..audio.writing import CODECS, check_output, write_audio
from .arguments import add_device_argument, add_sampling_arguments, device_from, sampling_from
from .output import print_json, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", help="what to say, or - to read it from standard input")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=", ".join(CODECS))
    parser.add_argument("--model", default=hf_emotion.DEFAULT_SYNTHESIZER, help="a folder or Hub id (%(default)s)")
    manner = parser.add_mutually_exclusive_group()
    manner.add_argument("--emotion", help="such as angry")
    manner.add_argument("--instruction", help="free words on how to speak")
    voice = parser.add_mutually_exclusive_group()
    voice.add_argument("--speaker", help="one of the model's speakers (default: its first)")
    voice.add_argument("--voice", metavar="CLIP", help="a recording of the voice to use, with its owner's consent")
    parser.add_argument("--voice-text", metavar="TEXT", help="what is said in --voice")
    add_sampling_arguments(parser)
    add_device_argument(parser)


def run(args: argparse.Namespace) -> int:
    check_output(args.output)
    if args.voice and args.output.resolve() == Path(args.voice).resolve():
        raise ValueError(f"The output would overwrite the voice clip {args.voice}. Name another file.")
    device = device_from(args)
    speak = hf_emotion.EmotionalTextToSpeechPipeline(hf_emotion.load_synthesizer(args.model), device=device)
    request = {name: getattr(args, name) for name in ("emotion", "instruction", "speaker", "voice", "voice_text")}
    speech = speak(sys.stdin.read() if args.text == "-" else args.text, **request, **sampling_from(args))
    write_audio(args.output, speech["audio"], speech["sampling_rate"])
    duration = round(len(speech["audio"]) / speech["sampling_rate"], 3)
    if args.json:
        print_json({"file": str(args.output), "duration": duration, "stop_reason": speech["stop_reason"]})
    else:
        note = "" if speech["stop_reason"] == "stop" else "; it ran to the length limit, so try another --seed"
        print(f"{printable(str(args.output))}: {duration:.1f} s{note}")
    return 0
