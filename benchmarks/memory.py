"""Peak memory and wall time of `hf-emotion predict --timeline` on one minute and on one hour of speech.

python benchmarks/memory.py FOLDER_OF_CLIPS
"""

import argparse
import itertools
import subprocess
import sys
import time
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

from hf_emotion import read_audio
from hf_emotion.audio.files import audio_files

RATE = 16_000
# A child's peak starts at its parent's size, so a small process starts the command and reports on it.
LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def join_clips(folder: Path, minutes: int, path: Path) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for clip in itertools.cycle(audio_files(folder)):
            if (left := minutes * 60 * RATE - file.tell()) <= 0:
                return
            file.writeframes((read_audio(clip)[:left].clip(-1, 1) * 32767).astype("<i2").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, peaks = parser.parse_args().folder, []
    for minutes in (1, 60):
        with TemporaryDirectory() as scratch:
            join_clips(folder, minutes, path := Path(scratch, "speech.wav"))
            command = [Path(sys.executable).with_name("hf-emotion"), "predict", path, "--timeline", "--json"]
            start = time.perf_counter()
            peaks.append(int(subprocess.check_output([sys.executable, "-c", LAUNCHER, *command])))
        megabytes = peaks[-1] / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"{minutes} min: {megabytes:.0f} MiB, {time.perf_counter() - start:.0f} s", flush=True)
    print(f"ratio: {peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    main()
