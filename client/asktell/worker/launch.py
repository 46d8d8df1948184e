"""Passing values to a program unchanged, within the platform's rules for variables and command lines."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from asktell.errors import BrokenWorker

PARAMETER_PREFIX = "ASKTELL_PARAM_"
_IS_WINDOWS = os.name == "nt"


def assign_variables(parameter_names: Iterable[str], ignore_case: bool = _IS_WINDOWS) -> dict[str, str]:
    """Map parameter names to environment variables. Each variable has one parameter.

    If names collide, the variable goes to the only name that needed no sanitizing, or to none.
    """
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in parameter_names:
        variable = PARAMETER_PREFIX + re.sub(r"\W", "_", name, flags=re.ASCII)
        groups[variable.upper() if ignore_case else variable][name] = variable
    variables: dict[str, str] = {}
    for group in groups.values():
        if len(group) > 1:
            group = {
                name: variable for name, variable in group.items() if variable == PARAMETER_PREFIX + name
            }
        if len(group) == 1:
            variables |= group
    return variables


def build_command(arguments: Sequence[str], is_windows: bool = _IS_WINDOWS) -> Sequence[str] | str:
    """Return the `args` for `Popen`. Windows runs batch files through cmd.exe, which has its own quoting."""
    if not (is_windows and arguments[0].rstrip(". ").lower().endswith((".bat", ".cmd"))):
        return arguments
    interpreter = os.environ.get("COMSPEC", "cmd.exe")
    tokens = [arguments[0].replace("/", "\\"), *arguments[1:]]
    return f'"{interpreter}" /d /v:off /s /c "{" ".join(map(_quote_batch_argument, tokens))}"'


def _quote_batch_argument(argument: str) -> str:
    if match := re.search(r'["%!\r\n]', argument):
        raise BrokenWorker(
            f"cmd.exe would interpret {match[0]!r} in the argument {argument!r} of a batch file; "
            "pass the value in {params_file}, or run the executable directly"
        )
    if re.fullmatch(r"[\w.:/\\+-]+", argument):
        return argument
    return '"' + re.sub(r"(\\+)$", r"\1\1", argument) + '"'
