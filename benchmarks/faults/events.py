"""The workers' own record of each operation, kept outside asktell.

An operation is a tell, add, correction or withdrawal, identified by a unique `value`. Its events are
`obtained` (with `kind`, `params`, `key` and the value that it `replaces`), `submitted`, `spooled`,
`acknowledged` and `rejected`. They pass through a FIFO, which a file size limit does not affect.
"""

import json
import os
import threading


def write_event(path, event, value, **fields):
    with path.open("w") as fifo:  # one write below PIPE_BUF, so it is atomic
        fifo.write(json.dumps({"event": event, "value": value, "pid": os.getpid(), **fields}) + "\n")


class EventLog:
    def __init__(self, path):
        self.path = path
        self.events = []
        self.acknowledged_count = 0
        self.pending = {}
        """The process id for each value that was submitted and has no response yet."""
        self.spooled = set()

    def __enter__(self):
        os.mkfifo(self.path)
        self._reader = threading.Thread(target=self._read_events, args=[os.open(self.path, os.O_RDWR)])
        self._reader.start()
        return self

    def __exit__(self, *error):
        write_event(self.path, "end", None)
        self._reader.join()

    def _read_events(self, descriptor):
        with os.fdopen(descriptor) as fifo, self.path.with_suffix(".jsonl").open("w") as copy:
            for line in fifo:
                copy.write(line)
                self.events.append(event := json.loads(line))
                match event["event"]:
                    case "submitted":
                        self.pending[event["value"]] = event["pid"]
                    case "spooled":
                        self.spooled.add(event["value"])
                    case "acknowledged" | "rejected":
                        self.pending.pop(event["value"])
                        self.acknowledged_count += event["event"] == "acknowledged"
                    case "end":
                        return
