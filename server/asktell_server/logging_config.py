"""Structured logging: one line per event, as key=value pairs or as JSON."""

import json
import logging
from datetime import UTC, datetime

_STANDARD_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _StructuredFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{
                name: value
                for name, value in vars(record).items()
                if name not in _STANDARD_RECORD_ATTRIBUTES and value is not None
            },
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields, default=str)
        return " ".join(f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())


def configure_logging(as_json: bool) -> None:
    """Log to stderr, at level INFO for the server's own loggers."""
    handler = logging.StreamHandler()
    handler.setFormatter(_StructuredFormatter(as_json))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("asktell_server").setLevel(logging.INFO)
