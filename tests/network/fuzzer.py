"""A fuzzer that starts a server, sends it generated requests, and records invariant violations."""

import json
import random
import time
from collections import Counter
from contextlib import closing

import psutil
import sqlalchemy as sa

from asktell.domain.records import STATES
from asktell.serialization import RPCS, pb
from asktell_server.store import schema
from asktell_server.store.database import Database
from tests.harness import Server
from tests.network import generators
from tests.network.raw_clients import RawClient

REQUEST_TIMEOUT_SECONDS = 60
MAX_ADDRESS_SPACE_GROWTH_BYTES = 3 * 2**30  # relative to the idle server
EXPECTED_ERROR_STATUSES = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}
_REQUESTS_PER_STUDY = 40
_WEIGHTED_METHODS = [*RPCS, *["Ask", "Tell"] * 6, "AddResults", "AddResults", "UpdateStudy", "UpdateStudy"]

_ALL_ROWS_QUERIES = [table.select().order_by(*table.primary_key) for table in schema.metadata.sorted_tables]
# A rejected ask may expire leases, but must not assign a trial. Other rejected requests must change no row.
_ASSIGNMENT_QUERIES = [sa.select(sa.func.sum(schema.trials.c.handout)), schema.requests.select()]
_LATEST_TRIAL_QUERY = sa.text(
    "SELECT number FROM asktell_trials JOIN asktell_studies ON id = study_id "
    "WHERE name = :study ORDER BY state = :state DESC, number DESC LIMIT 1"
)
_INCONSISTENT_COUNTS_QUERY = sa.text(
    "SELECT name FROM asktell_studies s WHERE "
    + " OR ".join(
        f"{state} <> (SELECT count(*) FROM asktell_trials WHERE study_id = s.id AND state = '{state}')"
        for state in STATES
    )
)


class Fuzzer:
    def __init__(self, database, log_path, seed):
        self.database, self.log_path, self.rng = database, log_path, random.Random(seed)
        self.failures, self.status_counts, self.accepted_counts = [], Counter(), Counter()
        self.slowest_request = 0.0, ""  # duration in seconds, description
        self.peak_memory_bytes = 0

    def run(self, request_count):
        with (
            Server(self.database, "--http", "127.0.0.1:0", log_path=self.log_path) as server,
            closing(RawClient(server, REQUEST_TIMEOUT_SECONDS)) as self.raw_client,
            closing(Database(self.database)) as database,
            database.connect() as self.db,
        ):
            self.process = psutil.Process(server.process.pid)
            if hasattr(self.process, "rlimit"):
                limit_bytes = self.process.memory_info().vms + MAX_ADDRESS_SPACE_GROWTH_BYTES
                self.process.rlimit(psutil.RLIMIT_AS, (limit_bytes, limit_bytes))
            while self.status_counts.total() < request_count:
                study_name = f"s{self.status_counts.total()}"
                self._open_study(study_name)
                self._fuzz_study(study_name)
                for name in self.db.scalars(_INCONSISTENT_COUNTS_QUERY):
                    self.failures.append(f"inconsistent state counts: {name}")
                self._send_request("DeleteStudy", {"study": study_name})
        return self

    def _open_study(self, study_name):
        """Retry with decreasing `mutation_count`, so that mutated definitions also reach the optimizer."""
        for mutation_count in self.rng.choice([(0,), (2, 1, 1, 1, 1, 0), (3, 2, 2, 1, 1, 1, 1, 0)]):
            definition = generators.generate_definition(self.rng)
            definition = self._mutate_fields(definition, pb.Definition, mutation_count)
            if self._send_request("OpenStudy", {"study": study_name, "definition": definition}):
                return

    def _fuzz_study(self, study_name):
        value_scale = self.rng.choice([1.0] * 6 + [0.0, 1e-320, 1e-200, 1e200, 3e307])
        random_methods = self.rng.choices(_WEIGHTED_METHODS, k=_REQUESTS_PER_STUDY)
        for method in ["AddResults", "AddResults", "Ask", *random_methods]:
            status, response = self.raw_client.call_http("GetDefinition", json.dumps({"study": study_name}))
            if status != "OK":
                return
            state = self.rng.choice(["running"] * 10 + list(STATES))
            trial_number = self.db.scalar(_LATEST_TRIAL_QUERY, {"study": study_name, "state": state}) or 1
            request = generators.generate_request(
                self.rng, method, study_name, json.loads(response), trial_number, value_scale
            )
            mutation_count = self.rng.choice([0, 0, 1, 1, 1, 2, 3] if len(request) > 2 else [0, 1])
            self._send_request(method, self._mutate_fields(request, RPCS[method][0], mutation_count))

    def _mutate_fields(self, data, message_type, mutation_count):
        for _ in range(mutation_count):
            data = generators.mutate_field(self.rng, data, message_type.DESCRIPTOR)
        return data

    def _encode_request(self, method, request):
        """Return the call method of a random transport, and `request` encoded for it, possibly corrupted."""
        corruption_sample = self.rng.random()
        if self.rng.random() < 0.6:
            call_transport = self.raw_client.call_grpc
            body = generators.build_message(request, RPCS[method][0]).SerializeToString(deterministic=True)
        else:
            call_transport = self.raw_client.call_http
            data = generators.mutate_type(self.rng, request) if corruption_sample > 0.8 else request
            body = json.dumps(data).encode()
        return call_transport, generators.corrupt_bytes(self.rng, body) if corruption_sample < 0.05 else body

    def _take_snapshot(self, method):
        queries = _ASSIGNMENT_QUERIES if method == "Ask" else _ALL_ROWS_QUERIES
        return repr([self.db.execute(query).all() for query in queries])  # a string, because NaN != NaN

    def _send_request(self, method, request):
        """Return whether the server accepted `request`."""
        call_transport, body = self._encode_request(method, request)
        snapshot_before, start_time = self._take_snapshot(method), time.monotonic()
        status, response = call_transport(method, body)
        description = f"{method} {json.dumps(request):.600} via {call_transport.__name__}"
        self.slowest_request = max(self.slowest_request, (time.monotonic() - start_time, description))
        self.peak_memory_bytes = max(self.peak_memory_bytes, self.process.memory_info().rss)
        self.status_counts[status] += 1
        if status == "OK":
            self.accepted_counts[method] += 1
        elif status not in EXPECTED_ERROR_STATUSES:
            self.failures.append(f"{status} {response[:200]}: {description}")
        elif self._take_snapshot(method) != snapshot_before:
            self.failures.append(f"rejected request changed the database: {description}")
        return status == "OK"
