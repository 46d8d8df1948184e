"""Health checks while Postgres is a read-only standby."""

from contextlib import closing

from grpc_health.v1 import health_pb2, health_pb2_grpc

import asktell
from tests.harness import Postgres, Server, wait_until
from tests.network.raw_clients import RawClient


def get_health(raw_client):
    response = health_pb2_grpc.HealthStub(raw_client.channel).Check(health_pb2.HealthCheckRequest())
    return response.ServingStatus.Name(response.status), raw_client.http.get("/health").status_code


def test_health_check_fails_on_standby_and_recovers_after_promotion(postgres):
    with (
        Postgres() as cluster,
        Server(cluster.create_database(), "--http", "127.0.0.1:0") as server,
        closing(RawClient(server)) as raw_client,
        asktell.connect(server.target) as client,
    ):
        study = client.study("a", space={"x": asktell.Float(0, 1)}, minimize="loss")
        assert get_health(raw_client) == ("SERVING", 200)
        cluster.kill()
        (cluster.data_directory / "standby.signal").touch()
        cluster.start()
        assert study.trials() == []  # the server has reconnected, and reads succeed
        assert get_health(raw_client) == ("NOT_SERVING", 503)
        cluster.execute("SELECT pg_promote()")
        wait_until(lambda: get_health(raw_client) == ("SERVING", 200))
        assert study.add({"x": 0.5}, 1.5).value == 1.5
