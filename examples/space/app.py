"""The web page as a Hugging Face Space. Recordings in a folder `clips` beside this file can be searched."""

import os
from pathlib import Path

from transformers import pipeline

import hf_emotion

clips, voice = Path(__file__).with_name("clips"), os.environ.get("SYNTHESIZER")
demo = hf_emotion.build_page(
    pipeline("speech-emotion-recognition", os.environ.get("RECOGNIZER")),
    search=pipeline("speech-emotion-search") if clips.is_dir() else None,
    folder=clips,
    speak=voice and hf_emotion.EmotionalTextToSpeechPipeline(hf_emotion.load_synthesizer(voice)),
)

if __name__ == "__main__":
    print(
        hf_emotion.launch_page(demo, os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1")), flush=True
    )  # a Space sets it
    demo.block_thread()
