"""The `hf-emotion` command.

Each subcommand is a module with `add_arguments(parser)` and `run(args)`. It may also have `check(args)`, which refuses
bad arguments before PyTorch is loaded. So that `--help` answers at once, none imports a heavy library at its top.
"""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module

from .. import __version__
from ..utils.processes import is_launched, join_processes
from . import crossval, distill, evaluate, export, predict, search, serve, speak, train
from .arguments import apply_config
from .output import printable, printing_warnings

COMMANDS = {
    "predict": predict,
    "search": search,
    "speak": speak,
    "train": train,
    "crossval": crossval,
    "distill": distill,
    "evaluate": evaluate,
    "export": export,
    "serve": serve,
}
SHARED = ("predict", "search", "train", "distill")  # the commands that launched processes divide among them
INTERRUPTED = 130


def build_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the main parser, and the parser of each subcommand by its name."""
    parser = argparse.ArgumentParser(prog="hf-emotion", description="Recognise, search for and speak emotion.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the results as one JSON object per line")
    return parser, commands.choices


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 0, or 1 if anything was refused or skipped.

    Without `argv` it is the whole program, and reads the arguments of the process.
    """
    try:
        args = _parse(argv)
        command = COMMANDS[args.command]
        if hasattr(command, "check"):
            command.check(args)
        if argv is None:
            _load_libraries()
        return _run(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 1
    except (OSError, ValueError, ModuleNotFoundError) as error:
        print(f"hf-emotion: {_describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser, commands = build_parser()
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        commands[args.command].error(f"unknown arguments: {' '.join(unknown)}")
    if getattr(args, "config", None):
        apply_config(commands[args.command], args)
        args = parser.parse_args(argv)
    return args


def _load_libraries() -> None:
    # A KeyboardInterrupt inside an extension's import becomes another error, or a crash. There is nothing to tidy yet.
    usual = signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    atexit.register(_end_output)  # it runs after the handlers of the libraries, which come later
    import_module("..registration", __name__)
    gc.freeze()  # or the collector goes through every imported object, now and at the exit
    signal.signal(signal.SIGINT, usual)


def _end_output() -> None:
    """Extensions such as Triton's take the frozen objects for leaks, and would list them as Python shuts down."""
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _run(args: argparse.Namespace) -> int:
    from ..models.loading import without_bars

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may lie outside the terminal's encoding
    with without_bars(), printing_warnings():
        return _run_launched(args) if is_launched() else COMMANDS[args.command].run(args)


def _run_launched(args: argparse.Namespace) -> int:
    """Run in one of several processes. Only the first prints, writes the results and reports skipped files."""
    state = join_processes()
    if state.num_processes > 1 and args.command not in SHARED:
        raise ValueError(f"{args.command} runs in one process. The ones for several are: {', '.join(SHARED)}.")
    with redirect_stdout(sys.stdout if state.is_main_process else io.StringIO()):
        status = COMMANDS[args.command].run(args)
    state.wait_for_everyone()
    state.destroy_process_group()
    return status if state.is_main_process else 0


def _describe(error: Exception) -> str:
    message = str(error)
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        message = f"{error.object[:500]} is not valid UTF-8. Rename it."
    elif isinstance(error, OSError) and error.strerror and error.filename:
        message = f"{error.filename}: {error.strerror}."
    return "\n".join(map(printable, message.splitlines()))
