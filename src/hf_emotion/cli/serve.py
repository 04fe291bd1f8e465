"""Open a web page to recognise, search, speak, and run a blind listening test."""

import argparse
import signal
import threading
from contextlib import suppress
from pathlib import Path

import hf_emotion

from .arguments import add_encoder_arguments, device_from, recognizer_from, search_from
from .output import print_json, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="default", help="the recogniser (default: the bundled one)")
    parser.add_argument("--folder", type=Path, metavar="DIR", help="recordings to search, which visitors can hear")
    parser.add_argument("--search-model", default="default", metavar="MODEL", help="(default: the bundled one)")
    parser.add_argument("--synthesizer", metavar="MODEL", help="a folder or Hub id, to speak with")
    parser.add_argument("--listen", nargs=3, metavar=("A", "B", "REAL"), help="folders whose clips have the same names")
    parser.add_argument("--answers", default="answers.jsonl", metavar="FILE", help="of the test (%(default)s)")
    parser.add_argument("--clips", type=int, default=20, metavar="N", help="the most that the test uses (%(default)s)")
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets others in, with no login (%(default)s)")
    parser.add_argument("--port", type=int, help="(default: the first free one from 7860)")
    add_encoder_arguments(parser)


def run(args: argparse.Namespace) -> int:
    build_page, launch_page = hf_emotion.build_page, hf_emotion.launch_page
    if args.folder and not args.folder.is_dir():
        raise FileNotFoundError(f"{args.folder} is not a folder.")
    test = args.listen and hf_emotion.ListeningTest(*args.listen, args.answers, args.clips)
    model = args.synthesizer and hf_emotion.load_synthesizer(args.synthesizer)
    speak = model and hf_emotion.EmotionalTextToSpeechPipeline(model, device=device_from(args))
    search = args.folder and search_from(args, args.search_model)
    page = build_page(recognizer_from(args), search, args.folder, speak, test)
    url = launch_page(page, args.host, args.port)
    print_json({"url": url}) if args.json else print(f"Open {url} and press Ctrl+C here to stop.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        threading.Event().wait()
    page.close(verbose=False)
    if test and (scores := hf_emotion.listening_scores(test.path)):
        from ..evaluation.listening import listening_table

        print_json({"listening_test": scores}) if args.json else print_table(*listening_table(scores, test.folders))
    return 0
