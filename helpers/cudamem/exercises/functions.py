"""Grades a Python function. One that calls CUDA runs in a child process, with its calls watched."""

import ast
import contextlib
import ctypes
import importlib
import inspect
import json
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from cudamem.exercises.ledger import Ledger
from cudamem.exercises.task import TASKS, Task, WrongAnswer, require
from cudamem.runtime.api import cudart, driver
from cudamem.runtime.child import run_in_child
from cudamem.runtime.errors import CudaError

Answer = Callable[..., Any]
HostCheck = Callable[[Answer, Ledger], None]
_HOST_CHECKS: dict[str, HostCheck] = {}
_VERDICT = "\ncudamem verdict: "


def _finished_source(answer: Any) -> str:
    require(
        inspect.isfunction(answer) and answer.__name__.isidentifier(),
        "The answer must be a function, made with def.",
    )
    try:
        source = textwrap.dedent(inspect.getsource(answer))
    except OSError:
        raise WrongAnswer("Its source cannot be found. Define it in a cell or a file.") from None
    statements = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Expr))
    is_blank = any(isinstance(each, ast.Constant) and each.value is ... for each in statements)
    require(not is_blank, "Replace the ... with your code.")
    return source


def _attempt(check: Callable[[], None]) -> None:
    try:
        check()
    except WrongAnswer:
        raise
    except Exception as error:
        if isinstance(error, CudaError) and error.sticky:
            raise WrongAnswer(
                f"A kernel was given an address that it cannot use ({error.status})."
            ) from None
        raise WrongAnswer(f"It raised {type(error).__name__}: {error}") from None


def python_task(hint: str) -> Callable[[Callable[[Answer], None]], None]:
    def enter(check: Callable[[Answer], None]) -> None:
        def checked(answer: Any) -> None:
            _finished_source(answer)
            _attempt(lambda: check(answer))

        TASKS[check.__name__] = Task(checked, hint)

    return enter


def check_here(name: str, source: str, function: str) -> None:
    """What the child process does. It prints the complaint, or null."""
    names: dict[str, Any] = {"np": np, "ctypes": ctypes, "ExitStack": contextlib.ExitStack}
    names |= {"cudamem": importlib.import_module("cudamem"), "cudart": cudart, "driver": driver}

    def check() -> None:
        cudart.cudaSetDevice(0)
        exec(source, names)
        try:
            _HOST_CHECKS[name](names[function], Ledger())
        except NameError as error:
            raise WrongAnswer(
                f"{error}. The function runs alone, with only np, ctypes, ExitStack, cudamem, "
                "cudart and driver defined."
            ) from None

    complaint = None
    try:
        _attempt(check)
    except WrongAnswer as wrong:
        complaint = str(wrong)
    print(f"{_VERDICT}{json.dumps(complaint)}")


def _in_the_child(name: str, source: str, function: str) -> None:
    import importlib

    importlib.import_module("cudamem.exercises.grading").all_tasks()
    importlib.import_module("cudamem.exercises.functions").check_here(name, source, function)


def _check_in_child(name: str, answer: Any) -> None:
    source = _finished_source(answer)
    try:
        printed = run_in_child(_in_the_child, args=(name, source, answer.__name__))
    except TimeoutError:
        raise WrongAnswer("It did not end within a minute.") from None
    except ChildProcessError as error:
        how = str(error).partition(":")[0].removeprefix(_in_the_child.__name__)
        raise WrongAnswer(
            f"Its process{how}. The CPU may have touched device memory, or memory that was freed."
        ) from None
    require(_VERDICT in printed, "It ended its process.")
    if complaint := json.loads(printed.rpartition(_VERDICT)[2].partition("\n")[0]):
        raise WrongAnswer(complaint)


def host_task(hint: str, feature: str | None = None) -> Callable[[HostCheck], None]:
    def enter(check: HostCheck) -> None:
        name = check.__name__
        _HOST_CHECKS[name] = check
        TASKS[name] = Task(lambda answer: _check_in_child(name, answer), hint, True, feature)

    return enter
