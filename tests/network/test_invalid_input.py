"""Fuzzing, and the limits on request size and load."""

import random
import re
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import asktell
from asktell import limits
from asktell.serialization import RPCS, pb
from asktell.serialization.scalars import read_scalar
from asktell_server.service import Service
from asktell_server.service.request_limits import check_request_size
from tests.network import doc_samples, generators
from tests.network.fuzzer import Fuzzer


def test_fuzzed_requests_cause_no_internal_error_timeout_or_partial_write(postgres, tmp_path):
    # Postgres rejects more values than SQLite does.
    fuzzer = Fuzzer(postgres.create_database(), tmp_path / "log", seed=0).run(250)
    assert fuzzer.failures == []
    assert min(fuzzer.status_counts["OK"], fuzzer.status_counts["INVALID_ARGUMENT"]) > 40


def test_generated_constraint_is_rejected_or_finite():
    rng = random.Random(0)
    validity_flags = [
        generators.is_valid_constraint(generators.generate_constraint(rng)) for _ in range(10_000)
    ]
    assert 500 < sum(validity_flags) < 9_500


@given(st.text())
def test_arbitrary_constraint_text_is_rejected_or_finite(text):
    generators.is_valid_constraint(text)


@pytest.mark.parametrize("fragment", ["(", "-", "a+", "a<=", "2*", "`", "1", "(a)"])
def test_parser_handles_constraints_of_maximum_length_and_depth(fragment):
    generators.is_valid_constraint(fragment * (limits.TEXT // len(fragment) - 5) + "a <= 1")


def test_constraint_nesting_limit_is_200():
    assert generators.is_valid_constraint("(" * 200 + "a" + ")" * 200 + " <= 1")
    assert not generators.is_valid_constraint("(" * 201 + "a" + ")" * 201 + " <= 1")


def test_documented_limits_match_constants():
    rows = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", doc_samples.read_page("limits.md"))
    documented_limits = {name: int(number.replace(",", "")) for number, name in rows}
    assert documented_limits == {name: value for name, value in vars(limits).items() if name.isupper()}


def build_float_parameters(count):
    return [{"name": f"x{i}", "type": "float", "low": 0, "high": 1} for i in range(count)]


@pytest.mark.parametrize(
    ("limit", "build_definition"),
    {
        "parameters": (limits.PARAMETERS, lambda n: {"space": build_float_parameters(n)}),
        "choices": (
            limits.CHOICES,
            lambda n: {"space": [{"name": "c", "type": "choice", "values": range(n)}]},
        ),
        "objectives": (limits.OBJECTIVES, lambda n: {"minimize": list(map(str, range(n)))}),
        "outcomes": (limits.OUTCOMES, lambda n: {"outcomes": list(map(str, range(n)))}),
        "constraints": (
            limits.CONSTRAINTS,
            lambda n: {"constraints": [f"x0 <= {i + 1}" for i in range(n)]},
        ),
        "name": (limits.NAME, lambda n: {"minimize": ["y" * n]}),
        "label": (
            limits.LABEL,
            lambda n: {"space": [{"name": "c", "type": "choice", "values": ["a" * n, "b"]}]},
        ),
    }.values(),
    ids=range(7),
)
def test_definition_is_accepted_at_limit_and_rejected_above(tokenless_server, name, limit, build_definition):
    def open_study(size):
        request = {
            "study": name,
            "definition": {"space": build_float_parameters(1), "minimize": ["y"]} | build_definition(size),
        }
        return tokenless_server.raw_client.call_grpc(
            "OpenStudy", generators.build_message(request, pb.OpenStudyRequest).SerializeToString()
        )

    status, error_message = open_study(limit + 1)
    assert (status, f"{limit:,}" in error_message.decode()) == ("INVALID_ARGUMENT", True)
    assert tokenless_server.raw_client.call_http("GetStudy", f'{{"study": "{name}"}}')[0] == "NOT_FOUND"
    assert open_study(limit)[0] == "OK"


def test_oversized_tuple_is_refused_before_its_items_are_read():
    scalar = pb.Scalar(tuple=pb.Tuple(items=[{}] * (limits.TUPLE_ITEMS + 1)))
    with pytest.raises(asktell.InvalidArgument, match="tuple: 101 items"):
        read_scalar(scalar)


def iter_repeated_field_paths(descriptor, path=()):
    """Yield the field path of each repeated message field, at any depth, other than a tuple's items."""
    for field in descriptor.fields:
        if (
            field.message_type not in (None, pb.Tuple.DESCRIPTOR)
            and not field.message_type.GetOptions().map_entry
        ):
            yield from [(*path, field)] * field.is_repeated
            yield from iter_repeated_field_paths(field.message_type, (*path, field))


def test_oversized_repeated_field_fails_request_size_check():
    request_types = {request_type for request_type, _ in RPCS.values()}
    for request_type in request_types - {pb.UpdateStudyRequest}:  # OpenStudyRequest covers its definition
        for *parents, field in iter_repeated_field_paths(request_type.DESCRIPTOR):
            message = request = request_type()
            for parent in parents:
                message = (
                    getattr(message, parent.name).add()
                    if parent.is_repeated
                    else getattr(message, parent.name)
                )
            encoded_item = type(message)(**{field.name: [{}]}).SerializeToString()
            message.MergeFromString(encoded_item * (limits.ADDED + 1))
            with pytest.raises(asktell.InvalidArgument, match=f"{field.name}: 1,000,001 items"):
                check_request_size(request)


def test_large_requests_within_limits_pass_request_size_check():
    column = pb.Pool.Column(values=[{"number": 0.5}] * limits.POOL_ROWS)
    check_request_size(pb.OpenStudyRequest(definition={"pool": {"columns": [column] * 2}}))
    check_request_size(
        pb.PredictRequest(points=[pb.Point(params=[{"name": "x", "number": 0.5}])] * limits.POINTS)
    )


def test_asks_above_pending_limit_are_rejected_while_tells_succeed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_ASKS", 2)
    with closing(Service(str(tmp_path / "a.db"), background=True)) as service, ThreadPoolExecutor(3) as pool:
        definition = {"space": build_float_parameters(1), "minimize": ["y"]}
        service.call("OpenStudy", pb.OpenStudyRequest(study="a", definition=definition))
        call_ask = partial(service.call, "Ask", pb.AskRequest(study="a"))
        call_ask()
        study_row = service.get_study(pb.StudyRequest(study="a"))
        with service.optimizers.lock_optimizer(study_row):  # simulates a long fit
            futures = [pool.submit(call_ask) for _ in range(3)]
            with pytest.raises(asktell.Unavailable, match="busy"):
                next(as_completed(futures)).result()
            assert service.call("Tell", pb.TellRequest(study="a", trial=1, value=1)).state == "completed"
        assert sorted(future.result().trials[0].id for future in futures if not future.exception()) == [2, 3]


def test_out_of_range_handout_is_rejected(client, name):
    trial = client.study(name, space={"x": asktell.Float(0, 1)}, minimize="y").ask()
    with pytest.raises(asktell.InvalidArgument, match="handout"):
        client.connection.call("Tell", pb.TellRequest(study=name, trial=trial.id, value=1, handout=2**31))
    assert client.study(name).trial(trial.id).state == "running"
