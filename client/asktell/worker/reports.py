"""Progress reports from a program to its worker, which forwards them for that one trial.

Each attempt has its own local socket, so the program needs no credentials.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Client, Listener
from typing import Self

from asktell import errors

ADDRESS_VARIABLE = "ASKTELL_REPORT_ADDRESS"
_MAX_REQUEST_BYTES = 2**20
_BACKLOG = 128

type _ReportedValue = float | Mapping[str, float]


class ReportListener:
    """Responds to each `send_report` with `report(step, value)`, which returns whether to stop."""

    def __init__(self, report: Callable[[float, _ReportedValue], bool]) -> None:
        self._report = report
        self._listener = Listener(backlog=_BACKLOG)
        self._is_closed = False
        self.address = str(self._listener.address)

    def __enter__(self) -> Self:
        threading.Thread(target=self._serve_requests, name="asktell-reports", daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        with suppress(OSError):
            Client(self.address).close()  # unblocks `accept`
        self._listener.close()

    def _serve_requests(self) -> None:
        while not self._is_closed:
            with suppress(OSError, EOFError, ValueError, TypeError), self._listener.accept() as connection:
                step, value = json.loads(connection.recv_bytes(_MAX_REQUEST_BYTES))
                connection.send_bytes(json.dumps(self._build_response(step, value)).encode())

    def _build_response(self, step: float, value: _ReportedValue) -> dict[str, object]:
        try:
            return {"stop": self._report(step, value)}
        except errors.Error as error:
            return {"error": type(error).__name__, "message": str(error)}


def is_own_trial(study_name: str, trial_id: int | str) -> bool:
    """Return whether `asktell run` started this process to evaluate that trial."""
    own_trial = os.environ.get("ASKTELL_STUDY"), os.environ.get("ASKTELL_TRIAL_ID")
    return ADDRESS_VARIABLE in os.environ and own_trial == (study_name, str(trial_id))


def send_report(step: float, value: _ReportedValue) -> bool:
    """Report through the worker, and return whether the trial is stopped."""
    address = os.environ[ADDRESS_VARIABLE]
    try:
        with Client(address) as connection:
            connection.send_bytes(json.dumps([step, value]).encode())
            response = json.loads(connection.recv_bytes())
    except (OSError, EOFError) as error:
        raise errors.Unavailable(
            f"cannot reach the worker at {address} ({error!r}): the attempt has ended, or the worker is on "
            f"another host or outside this container. To report to the target, unset {ADDRESS_VARIABLE}"
        ) from None
    if "error" in response:
        raise getattr(errors, response["error"], errors.Error)(response["message"])
    return bool(response["stop"])
