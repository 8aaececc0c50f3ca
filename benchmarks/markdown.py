"""What the reports have in common."""

import platform
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from benchmarks.protocol import Setting
from metamargin import __version__, kernels

RESULTS = Path("results/bench")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f}"


def conditions(module: str, setting: Setting) -> str:
    """The command, hardware and software, as a list."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    hardware = f"{processor} ({torch.backends.cpu.get_cpu_capability()}), {setting.threads} threads"
    if setting.device == "cuda":
        hardware = f"{torch.cuda.get_device_name()}; {hardware}"
    libraries = {"torch": "torch", "torchvision": "torchvision", "PIL": "pillow"}
    libraries["easyfsl"] = "easyfsl"
    software = [f"metamargin {__version__}", f"Python {platform.python_version()}"]
    software += [f"{name} {version(name)}" for key, name in libraries.items() if find_spec(key)]
    lines = [
        f"- Command: `{shlex.join(['python', '-m', module, *sys.argv[1:]])}`",
        f"- Hardware: {hardware}",
        f"- Software: {', '.join(software)}",
    ]
    if setting.device == "cpu":
        lines.append(f"- Kernels: {kernels.route_on(torch.device('cpu')).name}")
    return "\n".join(lines)


def publish(path: Path, paragraphs: Iterable[str]) -> None:
    text = "\n\n".join(paragraphs)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n", encoding="utf-8")
    print(text)
