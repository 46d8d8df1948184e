import html
import math
import re
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest

import asktell
from asktell.serialization.roles import ROLES
from asktell_server import dashboard
from asktell_server.service import Service
from asktell_server.transport import http_server
from asktell_server.transport.auth import AuthorizedService


@pytest.fixture(scope="package")
def dashboard_server(tmp_path_factory):
    """A dashboard server that requires tokens, and an SDK client of its database."""
    database = str(tmp_path_factory.mktemp("dashboard") / "studies.db")
    with closing(Service(database)) as service, asktell.connect(database) as client:
        authorized_service = AuthorizedService(service)
        tokens = {f"{role}_token": authorized_service.token_store.create(role, role) for role in ROLES}
        routes = dashboard.create_routes(dashboard.LocalBackend(authorized_service))
        server = http_server.HttpServer(http_server.create_application(routes), "127.0.0.1", 0)
        yield SimpleNamespace(
            url=server.url,
            client=client,
            token_store=authorized_service.token_store,
            database=database,
            **tokens,
        )
        server.stop(5)


class DashboardClient(httpx.Client):
    def __init__(self, url, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60)

    def get_page(self, path, study, **query):
        return self.get(path, params={"study": study.name, **query} if study else query)

    def load_form(self, path, study, **query):
        return self.parse_form(self.get_page(path, study, **query))

    def parse_form(self, response):
        """Return a function that submits the page's form with `edits`, keyed by label or field name."""
        text = response.text
        inputs = re.findall(r'<input type="(?:hidden|text)"[^>]*? name="([^"]*)"[^>]*? value="([^"]*)"', text)
        selects = re.findall(
            r'<select[^>]* name="([^"]*)">(?:(?!</select>).)*?value="(\w*)" selected', text, re.S
        )
        textareas = re.findall(r'<textarea[^>]* name="([^"]*)"[^>]*>([^<]*)', text)
        checkboxes = re.findall(r'<input type="checkbox" name="(related[^"]*)" (checked)', text)
        labels = re.findall(r'<label for="([^"]*)">([^<]*)<span class="visually-hidden">([^<]*)', text)
        names_by_label = {html.unescape(label + suffix): name for name, label, suffix in labels}
        fields = {name: html.unescape(value) for name, value in inputs + selects + textareas + checkboxes}

        def submit_form(edits, action="save", http_client=self):
            data = fields | {names_by_label.get(label, label): value for label, value in edits.items()}
            files = {name: value for name, value in data.items() if isinstance(value, tuple)}
            data = {name: value for name, value in data.items() if name not in files}
            url = response.url.raw_path.decode()
            return http_client.post(url, data=data | {"action": action}, files=files)

        return submit_form


@pytest.fixture
def http_client_factory(dashboard_server):
    """Creates a `DashboardClient`. `token` defaults to one with the role "work"."""
    http_clients = []

    def create_client(token=dashboard_server.work_token, url=dashboard_server.url):
        http_clients.append(DashboardClient(url, token))
        return http_clients[-1]

    yield create_client
    for http_client in http_clients:
        http_client.close()


@pytest.fixture
def http_client(http_client_factory):
    return http_client_factory()


@pytest.fixture
def empty_study(dashboard_server, name):
    """A study with no trials and the random policy."""
    space = {"heat": asktell.Float(60, 120), "solvent": asktell.Choice(["DMF", "toluene"])}
    return dashboard_server.client.study(
        name, space=space, maximize="yield", outcomes="purity", policy="random"
    )


@pytest.fixture(scope="package")
def unimodal_study(dashboard_server):
    """A read-only study with 20 results. The maximum is at heat=90, and `rate` has no effect."""
    space = {
        "heat": asktell.Float(60, 120),
        "rate": asktell.Float(1e-3, 1, log=True),
        "solvent": asktell.Choice(["DMF", "toluene"]),
    }
    study = dashboard_server.client.study("unimodal", space=space, maximize="yield", seed=1)
    points = [
        {
            "heat": 60 + 60 * (i * 0.618 % 1),
            "rate": 10 ** -(i * 1.3 % 3),
            "solvent": ["DMF", "toluene"][i % 2],
        }
        for i in range(20)
    ]
    study.add_many(
        (p, 80 * math.exp(-(((p["heat"] - 90) / 20) ** 2)) + 10 * (p["solvent"] == "toluene")) for p in points
    )
    return study
