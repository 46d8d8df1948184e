"""The spool: unacknowledged results, stored on the worker's disk until a client delivers them.

An entry is a serialized request in `<spool>/<database uid>/<time>-<request id>-<location id>.<method>`. It is
created by an atomic rename and its delivery is idempotent, so it needs no lock, even on NFS.

Copies of a database have the same uid and different location ids. An entry is delivered to each copy, but is
removed only after delivery to the location in its name. Two sidecar files can share an entry's stem:

- `.<location id>` holds the reason why automatic delivery to that location skips the entry.
- `.params` holds the trial's parameters as JSON, if the caller knew them.
"""

import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from google.protobuf.message import DecodeError

from asktell.atomic_write import fsync_directory, write_atomically
from asktell.errors import Error, InvalidArgument, NotFound, PermissionDenied, Unavailable
from asktell.serialization import RPCS, pb
from asktell.serialization.scalars import read_params, write_params

log = logging.getLogger("asktell")

SPOOLED_METHODS = ("Tell", "Fail", "AddResults", "Withdraw")
_LOCATION_PREFIX_LENGTH = 12  # version 0.1 wrote only this prefix, the digest of the path or database name
# Part of the spool format: `count_results` compares sidecar files with this text.
_OTHER_LOCATION_REASON = "it is stored here, but was meant for a copy of this database in another place"


def get_spool_directory() -> Path:
    return Path(
        os.environ.get("ASKTELL_SPOOL") or platformdirs.user_state_path("asktell") / "spool"
    ).absolute()


@dataclass(frozen=True)
class SpoolEntry:
    path: Path
    location_id: str
    """The location id of the destination database, which can differ from the one in `path`."""

    @property
    def method(self) -> str:
        return self.path.suffix[1:]

    @property
    def rejection_reason(self) -> str | None:
        for suffix in _list_location_suffixes(self.location_id):
            with suppress(FileNotFoundError):
                return self.path.with_suffix(f".{suffix}").read_text(encoding="utf-8")
        return None

    @property
    def is_for_this_location(self) -> bool:
        return self.path.stem.endswith(_list_location_suffixes(self.location_id))

    def read_request(self) -> Any:
        return RPCS[self.method][0].FromString(self.path.read_bytes())

    def try_read_request(self) -> Any:
        """Return the request, or None if the file is unreadable or was deleted meanwhile."""
        with suppress(DecodeError, OSError):
            return self.read_request()
        return None

    def read_params(self) -> dict[str, Any] | None:
        """Return the trial's parameters, or None if they were not spooled."""
        with suppress(OSError, ValueError):
            return dict(json.loads(self.path.with_suffix(".params").read_bytes()))
        return None

    def remove(self) -> None:
        for path in (self.path, *self.path.parent.glob(f"{self.path.stem}.*")):
            path.unlink(missing_ok=True)

    def mark_rejected(self, error: object) -> None:
        # If the reason cannot be written, the entry is resent and rejected again.
        with (
            suppress(OSError),
            write_atomically(self.path.with_suffix(f".{self.location_id}")) as temporary_path,
        ):
            temporary_path.write_text(str(error), encoding="utf-8")
        log.warning("asktell: a result is kept in %s; see `asktell flush`. The cause: %s", self.path, error)


def _list_location_suffixes(location_id: str) -> tuple[str, str]:
    return location_id, location_id[:_LOCATION_PREFIX_LENGTH]


def list_entries(directory: Path, location_id: str, include_rejected: bool = True) -> list[SpoolEntry]:
    """Return the entries in `directory`, oldest first."""
    try:
        names = set(os.listdir(directory))  # noqa: PTH208 - this runs before every ask
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return []
    parts = sorted(name.partition(".") for name in names)
    return [
        SpoolEntry(directory / f"{stem}.{method}", location_id)
        for stem, _, method in parts
        if method in SPOOLED_METHODS
        and (
            include_rejected
            or names.isdisjoint(f"{stem}.{suffix}" for suffix in _list_location_suffixes(location_id))
        )
    ]


class Spool:
    """The entries for one database."""

    def __init__(self, database_uid: str, location_id: str, clock_offset_seconds: float = 0.0) -> None:
        if not (database_uid + location_id).isalnum():
            raise InvalidArgument("target: the server is not an asktell server")
        self.directory, self.location_id = get_spool_directory() / database_uid, location_id
        self.clock_offset_seconds = clock_offset_seconds
        """Seconds by which the database's clock is ahead of this host's."""
        self._is_writable = False

    def check_writable(self) -> None:
        """Raise `InvalidArgument` if an entry could not be written. After one success this does nothing."""
        if self._is_writable:
            return
        try:
            self.directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            probe_directory = self.directory if self.directory.exists() else self.directory.parent
            with tempfile.TemporaryFile(dir=probe_directory, prefix=".draft-", buffering=0) as probe:
                probe.write(b"0")
        except OSError as error:
            raise InvalidArgument(
                f"ASKTELL_SPOOL: cannot write to the spool directory {self.directory.parent} "
                f"({error.strerror}), so a result could be lost in an outage; set ASKTELL_SPOOL to a "
                "writable directory that outlives this process"
            ) from None
        self._is_writable = True

    def write_entry(
        self,
        method: str,
        request: Any,
        rejection: Error | None = None,
        params: Mapping[str, Any] | None = None,
        call_time_ns: int | None = None,
    ) -> SpoolEntry:
        """Write an entry. A repeat with the same `call_time_ns`, as after Ctrl-C, replaces that entry."""
        call_time_ns = call_time_ns or time.time_ns()
        if isinstance(request, pb.TellRequest) and not _has_precondition(request):
            # `not_after` prevents it from undoing a later withdrawal, or from being applied to a newer trial
            # with the same number after a restore.
            request = pb.TellRequest.FromString(request.SerializeToString())
            request.not_after = call_time_ns / 1e9 + self.clock_offset_seconds
            request.request_id += "-spooled"
        self.directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory.mkdir(mode=0o700, exist_ok=True)
        fsync_directory(self.directory.parent)
        entry = SpoolEntry(
            self.directory / f"{call_time_ns}-{request.request_id}-{self.location_id}.{method}",
            self.location_id,
        )
        if rejection:  # first, so that no client delivers it in between
            entry.mark_rejected(rejection)
        with write_atomically(entry.path) as temporary_path:
            temporary_path.write_bytes(request.SerializeToString())
        if params and method == "Tell":  # last, so that the result has priority on a nearly full disk
            with suppress(OSError), write_atomically(entry.path.with_suffix(".params")) as temporary_path:
                temporary_path.write_text(json.dumps(dict(params)), encoding="utf-8")
        return entry

    def count_results(self, study_uid: str) -> int:
        """Return the number of the study's results that are in the spool and not known to be stored."""
        requests = (
            entry.try_read_request()
            for entry in list_entries(self.directory, self.location_id)
            if entry.rejection_reason != _OTHER_LOCATION_REASON
        )
        return sum(
            len(request.results) if isinstance(request, pb.AddResultsRequest) else 1
            for request in requests
            if request is not None and request.study_uid == study_uid
        )

    def warn_if_nonempty(self, study_uid: str) -> None:
        if result_count := self.count_results(study_uid):
            log.warning("asktell: %s", format_spool_notice(result_count))

    def deliver_entries(
        self, send_request: Callable[[str, Any], object], include_rejected: bool = False
    ) -> int:
        """Send each entry with `send_request`, and return the number that the service stored."""
        delivered_count = 0
        for entry in list_entries(self.directory, self.location_id, include_rejected):
            try:
                self._send_entry(send_request, entry, add_if_missing=include_rejected)
            except OSError, PermissionDenied:
                continue  # another client has removed the entry, or has the permission to deliver it
            except Unavailable:
                raise
            except (Error, DecodeError) as error:
                entry.mark_rejected(error)
            else:
                delivered_count += 1
                if include_rejected or entry.is_for_this_location:
                    with suppress(OSError):  # a second delivery has no effect
                        entry.remove()
                else:
                    entry.mark_rejected(_OTHER_LOCATION_REASON)
        return delivered_count

    def _send_entry(
        self, send_request: Callable[[str, Any], object], entry: SpoolEntry, add_if_missing: bool
    ) -> None:
        request = entry.read_request()
        try:
            send_request(entry.method, request)
        except NotFound as error:
            if (params := entry.read_params()) is None or self._has_other_change(entry, request.trial_uid):
                raise
            if not add_if_missing:
                raise NotFound(f"{error}; `asktell flush --refused` adds the result as a new trial") from None
            send_request("AddResults", _build_add_request(request, params))

    def _has_other_change(self, entry: SpoolEntry, trial_uid: str) -> bool:
        """Return whether another entry, such as a correction or withdrawal, names the same trial."""
        return any(
            other != entry and getattr(other.try_read_request(), "trial_uid", None) == trial_uid
            for other in list_entries(self.directory, self.location_id)
        )


def format_spool_notice(result_count: int) -> str:
    subject = "1 result waits" if result_count == 1 else f"{result_count:,} results wait"
    return f"{subject} in the spool, not counted here; run `asktell flush`"


def _has_precondition(tell: pb.TellRequest) -> bool:
    """Return whether `tell` identifies both its trial and the state of it that the caller saw."""
    field_names = {field.name for field, _ in tell.ListFields()}
    return "trial_uid" in field_names and bool(field_names & {"handout", "if_revision", "if_version"})


def _build_add_request(tell: pb.TellRequest, params: Mapping[str, Any]) -> pb.AddResultsRequest:
    """Return the request that stores the result in `tell` as a new trial at `params`."""
    request = pb.AddResultsRequest(
        study=tell.study, study_uid=tell.study_uid, request_id=f"{tell.request_id}-added"
    )
    result_fields = {"value", "values", "noise", "noises", "gradient", "failed", "reason", "note"}
    result_fields |= {"upper_bounds", "lower_bounds"}
    result = request.results.add(
        **{field.name: value for field, value in tell.ListFields() if field.name in result_fields}
    )
    write_params(result.params, {**params, **read_params(tell.params)})
    return request
