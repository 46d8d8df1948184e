"""Run workers and servers, and inject faults into them and into Postgres."""

import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import asktell
from benchmarks.faults.checker import count_violations
from benchmarks.faults.events import EventLog
from benchmarks.faults.processes import (
    ServerProcess,
    limit_file_size,
    start_process,
    suspend_tree,
    terminate_tree,
)
from benchmarks.faults.worker import PARAMETER_NAMES, PROGRAM, STUDY_NAME, Worker
from tests.harness import LossyProxy, wait_until

WORKER_FAULTS = ("kill", "sigterm", "full disk")
SERVICE_FAULTS = ("kill", "suspend", "full disk")
SPOOL_TIMEOUT_SECONDS = 10  # far above the spool's delay, so that load alone cannot exceed it
_WORKER_KINDS = (Worker.run_loop, Worker.run_program, Worker.run_loop, Worker.run_optimize)


@dataclass(frozen=True)
class Settings:
    worker_count: int = 8
    fault_count: int = 500
    evaluation_seconds: float = 0.1
    loss_rate: float = 0.02
    policy: str = "random"
    seed: int = 0
    has_idempotency: bool = True
    has_spool: bool = True


def run_campaign(directory, postgres, settings):
    """Run two servers on `postgres`, or one on SQLite if that is None, and return the report."""
    database = postgres.create_database() if postgres else str(directory / "faults.db")
    (directory / "program.sh").write_text(PROGRAM)
    space = {name: asktell.Float(0, 1) for name in PARAMETER_NAMES}
    lease = max(3 * settings.evaluation_seconds, 0.5)
    with asktell.connect(database) as client:
        study = client.study(
            STUDY_NAME, space=space, minimize="y", lease=lease, policy=settings.policy, seed=settings.seed
        )
        with EventLog(directory / "events") as log, ExitStack() as stack:
            campaign = Campaign(directory, database, postgres, settings, log, stack)
            campaign.inject_faults()
            campaign.finish_study(study)
        status = study.status()
        return {
            "violations": count_violations(log.events, study) | campaign.violations,
            "fault count": campaign.faults.total(),
            "faults": dict(sorted(campaign.faults.items())),
            "connections cut": sum(proxy.drop_count for proxy in campaign.proxies),
            "operations": dict(Counter(event["kind"] for event in log.events if "kind" in event)),
            "events": dict(Counter(event["event"] for event in log.events if event["value"] is not None)),
            "trials": status.counts,
            "budget": status.budget,
        }


class Campaign:
    def __init__(self, directory, database, postgres, settings, log, stack):
        self.directory, self.database, self.postgres = directory, database, postgres
        self.settings, self.log = settings, log
        self.rng, loss_rng = random.Random(settings.seed), random.Random(settings.seed + 1)
        self.faults = Counter()
        self.violations = {"not spooled": 0, "worker errors": 0}
        self.servers = [
            stack.enter_context(ServerProcess(database, directory, settings.has_idempotency))
            for _ in range(2 if postgres else 1)
        ]
        self.proxies = [
            stack.enter_context(LossyProxy(server.port, lambda _: loss_rng.random() < settings.loss_rate))
            for server in self.servers
        ]
        self.workers = {}
        stack.callback(self._kill_workers)

    def inject_faults(self):
        """Inject every kind of fault once, in random order, and repeat until `fault_count` is reached."""
        services = ["server", "postgres"] if self.postgres else ["server"]
        schedule = [(service, fault) for service in services for fault in SERVICE_FAULTS]
        schedule += [("worker", fault) for fault in WORKER_FAULTS]
        while True:
            for component, fault in self.rng.sample(schedule, len(schedule)):
                self._start_missing_workers()
                self._wait_for_progress()
                if self.faults.total() >= self.settings.fault_count:
                    return
                if component == "worker":
                    self._stop_worker(self.rng.choice(list(self.workers)), fault)
                    continue
                with self._disable_service(component, fault):
                    self._sleep_one_evaluation()
                    self._stop_worker(self._wait_until_spooled(), self.rng.choice(["kill", "sigterm"]))

    def finish_study(self, study):
        study.pause()
        status = study.status()
        study.update(budget=status.spent + status.counts["queued"] + self.settings.worker_count)
        study.resume()
        # A withdrawal frees budget after other workers have exited, so a final worker spends the remainder.
        for _ in range(2):
            for process in self.workers.values():
                process.join(120)
                self.violations["worker errors"] += process.exitcode != 0
            self._kill_workers()
            if not self.workers.pop(-1, None):
                self.workers = {-1: self._start_worker(-1, Worker.run_optimize)}

    def _start_missing_workers(self):
        for slot in range(self.settings.worker_count):
            if slot in self.workers and not self.workers[slot].is_alive():
                self.violations["worker errors"] += 1
                del self.workers[slot]
            if slot not in self.workers:
                self.workers[slot] = self._start_worker(slot, _WORKER_KINDS[slot % len(_WORKER_KINDS)])

    def _start_worker(self, slot, run_worker):
        proxies = self.rng.sample(self.proxies, len(self.proxies))
        target = self.database if self.rng.random() < 0.25 else ",".join(proxy.target for proxy in proxies)
        name = f"worker-{slot}" if slot % 3 == 0 else None
        worker = Worker(target, name, self.directory, self.settings, self.rng.getrandbits(64))
        return start_process(self.directory, "workers.log", run_worker, worker)

    def _stop_worker(self, slot, fault):
        self.faults[f"worker {fault}"] += 1
        process = self.workers[slot]
        if fault == "sigterm":
            terminate_tree(process.pid)
            process.join(0.5)  # then SIGKILL, as from a job scheduler
        elif fault == "full disk":
            limit_file_size(process.pid, 7)  # truncates the program's result after three characters
            self._sleep_one_evaluation()
        process.kill()
        process.join()
        del self.workers[slot]

    def _kill_workers(self):
        for process in self.workers.values():
            process.kill()
            process.join()

    @contextmanager
    def _disable_service(self, component, fault):
        self.faults[f"{component} {fault}"] += 1
        service = self.postgres if component == "postgres" else self.rng.choice(self.servers)
        if fault == "suspend":
            with suspend_tree(service.process.pid):
                yield
        elif fault == "full disk" and component == "server":
            limit_file_size(service.process.pid, 0)
            yield
            limit_file_size(service.process.pid, "unlimited")
        else:
            try:
                if fault == "kill":
                    service.kill()
                else:  # Postgres shuts down if it cannot write its WAL
                    limit_file_size(service.process.pid, 0, service.user)
                yield
            finally:
                service.kill()
                service.start()

    def _wait_until_spooled(self):
        """Wait until every call in progress is answered or spooled, and return the slot of one caller."""
        slots = {process.pid: slot for slot, process in self.workers.items()}
        pending = {value: slots[pid] for value, pid in self.log.pending.copy().items() if pid in slots}
        deadline = time.monotonic() + SPOOL_TIMEOUT_SECONDS
        while unspooled_values := [
            value for value in pending if value in self.log.pending and value not in self.log.spooled
        ]:
            if time.monotonic() > deadline:
                self.violations["not spooled"] += len(unspooled_values)
                break
            time.sleep(0.02)
        return self.rng.choice(list(pending.values() or self.workers))

    def _wait_for_progress(self):
        """Pace the faults by acknowledgements, so that a slow machine runs a similar campaign."""
        expected_count = self.log.acknowledged_count + self.rng.randint(2, 12)
        wait_until(lambda: self.log.acknowledged_count >= expected_count, 120)

    def _sleep_one_evaluation(self):
        time.sleep(self.rng.uniform(1, 2) * self.settings.evaluation_seconds)
