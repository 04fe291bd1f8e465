"""What importing the package and starting a command load, each in a new process."""

import logging
import signal
import subprocess
import sys

import pytest
from helpers import SAMPLE

from hf_emotion.cli import COMMANDS, build_parser
from hf_emotion.cli.output import printing_warnings

USE = """
from transformers import AutoConfig, pipeline
assert AutoConfig.for_model("bcnn").model_type == "bcnn"
assert not any("hf_emotion" in type(finder).__module__ for finder in __import__("sys").meta_path)
"""


def python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_help_and_argument_errors_load_no_heavy_library():
    python("""
import contextlib, sys
from hf_emotion.cli import COMMANDS, main
for words in (["--help"], ["predict"], ["predict", "a.wav", "--loud"], *([name, "--help"] for name in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main(words)
assert main(["train", "emodb"]) == main(["crossval", "emodb", "--tuning", "tight"]) == main(["evaluate", "m"]) == 1
assert not (heavy := {"torch", "transformers", "numpy", "av", "datasets"} & set(sys.modules)), heavy
""")


def test_the_first_snippet_prints_no_warning():
    code = "import hf_emotion" + USE + "pipeline('speech-emotion-recognition')"
    assert [line for line in python(code).stderr.splitlines() if line and "Loading weights" not in line] == []


def test_a_command_prints_nothing_but_its_result():
    command = [sys.executable, "-m", "hf_emotion", "predict", SAMPLE, "--model", "default-tiny"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "neutral" in result.stdout and result.stderr == ""


@pytest.mark.parametrize("first", ["import transformers, hf_emotion", "import hf_emotion.pipelines.base"])
def test_models_are_registered_in_any_order_of_imports(first):
    python(first + USE)


def test_ctrl_c_while_the_libraries_load_ends_quietly():
    code = """
import os, sys
from hf_emotion.cli import main
sys.addaudithook(lambda event, args: event == "import" and args[0] == "torch.nn" and os.kill(os.getpid(), 2))
sys.argv = ["hf-emotion", "search", "calm", "."]
main()
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (128 + signal.SIGINT, "")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_has_a_help_text(command):
    actions = build_parser()[1][command]._actions
    assert [action.dest for action in actions if len((action.help or "").partition("(")[0].split()) < 3] == []


def test_a_warning_cannot_steer_the_terminal(capsys):
    with printing_warnings():
        logging.getLogger("hf_emotion.audio").warning("Skipped %s", "a\x1b[2J.wav")
    assert capsys.readouterr().err == "Skipped a\\x1b[2J.wav\n"
