"""X-rays a file, with arguments that come as words from a command line."""

import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cudamem.runtime.signature import Parameter, compile_kernel
from cudamem.trace.binding import parameter_names, without_comments
from cudamem.trace.launch import ARCH, xray
from cudamem.trace.report import Report
from cudamem.units import GiB, format_bytes

_USUAL_LENGTH = 2**20


def _only_kernel(source: str) -> str:
    code = re.sub(r"__launch_bounds__\s*\([^)]*\)", "", without_comments(source))
    names = re.findall(r"__global__[^;{(]*?(\w+)\s*\(", code)
    if len(set(names)) != 1:
        found = f"Choose one with --kernel: {', '.join(names)}" if names else "It has none."
        raise ValueError(f"the file must have exactly one __global__ function. {found}")
    return str(names[0])


def _value(name: str, parameter: Parameter, word: str) -> Any:
    if word.endswith(".npy"):
        try:
            with Path(word).open("rb") as file:
                return np.lib.format.read_array(file).copy()
        except (ValueError, EOFError) as error:
            raise ValueError(f"{word} is not a NumPy array of numbers") from error
    if parameter.is_pointer:
        if not word.isdecimal() or int(word) * parameter.size > GiB:
            raise ValueError(
                f"{name} is a pointer, and takes a .npy file or a length of up to "
                f"{format_bytes(GiB)}, not {word!r}"
            )
        dtype = np.dtype("u1") if parameter.kind == "V" else parameter.dtype
        return np.zeros(int(word) * parameter.size // dtype.itemsize, dtype)
    if parameter.kind == "V":
        raise ValueError(f"{name} is a struct, and takes a .npy file of one record")
    read: Any = {"f": float, "b": lambda text: bool(int(text))}.get(parameter.kind, int)
    try:
        return [read(part) for part in word.split(",")] if "," in word else read(word)
    except ValueError:
        raise ValueError(f"{name} takes a number of type {parameter}, not {word!r}") from None


def xray_file(
    path: Path,
    name: str | None,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    words: Sequence[str] | None,
    shared_bytes: int,
    max_steps: int,
) -> Report:
    try:
        source = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"it is not UTF-8 text (at byte {error.start}). Save it as that."
        ) from None
    name = name or _only_kernel(source)
    parameters = compile_kernel(source, name, ARCH).parameters
    names = parameter_names(source, name, len(parameters))
    if words is None:
        threads = math.prod(grid) * math.prod(block)
        words = [str(_USUAL_LENGTH if each.is_pointer else threads) for each in parameters]
        print("Guessing --args", *words, f"for ({', '.join(names)})", file=sys.stderr)
    if len(words) != len(parameters):
        raise ValueError(f"--args needs {len(names)} values, for ({', '.join(names)})")
    values = [_value(*each) for each in zip(names, parameters, words, strict=True)]
    return xray(source, name, grid, block, values, shared_bytes, check=False, max_steps=max_steps)
