"""A server behind nginx, with the configuration from docs/deployment.md."""

import ssl
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import asktell
from asktell.cli import main
from asktell.transport.connection_file import ConnectionFile
from asktell_server.transport.certificates import Certificate
from tests.dashboard.test_browser import browser  # noqa: F401
from tests.harness import Nginx, Server, find_free_port, find_nginx, wait_until
from tests.network import doc_samples

SPACE = {"x": asktell.Float(0, 1)}
INJECTED_STATUSES = (404, 413, 500, 502)


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """nginx returns one of `INJECTED_STATUSES` while a file with that name exists in `directory`."""
    if not find_nginx():
        pytest.skip("nginx is not installed")
    directory, port = tmp_path_factory.mktemp("nginx"), find_free_port()
    certificate = Certificate(directory / "chain.pem", directory / "key.pem")
    certificate.create([])
    server = Server(directory / "studies.db", "--behind-proxy", "--http", "127.0.0.1:0")
    connection_file = directory / "worker.json"
    options = [
        "--target",
        server.database,
        "--address",
        f"127.0.0.1:{port}",
        "--ca",
        str(certificate.chain_path),
    ]
    assert CliRunner().invoke(main, ["invite", str(connection_file), *options]).exit_code == 0
    rules = "".join(f"if (-f {directory}/{status}) {{ return {status}; }}" for status in INJECTED_STATUSES)
    with server:
        (configuration,) = doc_samples.extract_code_blocks("deployment.md", "nginx")
        for old, new in {
            "listen 8443": f"{rules} listen 127.0.0.1:{port}",
            "/etc/asktell": str(directory),
            "129m": "64k",
            "grpc://127.0.0.1:7117": server.target,
            "http://127.0.0.1:7118": server.urls["http"],
        }.items():
            assert old in configuration
            configuration = configuration.replace(old, new)
        with Nginx(directory, configuration, port), asktell.connect(connection_file) as client:
            yield SimpleNamespace(
                directory=directory,
                connection_file=connection_file,
                token=ConnectionFile.read(connection_file).token,
                origin=f"https://127.0.0.1:{port}",
                ssl_context=ssl.create_default_context(cafile=certificate.chain_path),
                client=client,
            )


@pytest.fixture
def http_client(proxy):
    with httpx.Client(
        base_url=f"{proxy.origin}/asktell", verify=proxy.ssl_context, trust_env=False
    ) as client:
        yield client


@pytest.mark.parametrize("status", [404, 500, 502])
def test_tell_is_spooled_and_retried_during_nginx_errors(proxy, name, status, tmp_path):
    with asktell.connect(proxy.connection_file) as client, ThreadPoolExecutor() as executor:
        study = client.study(name, space=SPACE, minimize="loss")
        trial = study.ask()
        (trigger_file := proxy.directory / str(status)).touch()
        try:
            future = executor.submit(trial.tell, 1.5)
            wait_until(
                lambda: future.done() or any(path.is_file() for path in tmp_path.glob("spool/*/[!.]*"))
            )
            with pytest.raises(asktell.Unavailable, match=str(status)):
                asktell.connect(proxy.connection_file, patience=0)
            assert not future.done()
        finally:
            trigger_file.unlink()
        future.result()
        assert [trial.value for trial in study.trials()] == [1.5]


def test_oversized_request_error_names_nginx_body_limit(proxy, name):
    result_count = 20_000
    with asktell.connect(proxy.connection_file, patience=10) as client:
        study = client.study(name, space=SPACE, minimize="loss")
        with pytest.raises(asktell.InvalidArgument, match="client_max_body_size"):
            study.add_many(({"x": index / result_count}, 1.0) for index in range(result_count))
        assert study.trials() == []


def test_http_413_error_names_nginx_body_limit(proxy):
    (trigger_file := proxy.directory / "413").touch()
    try:
        with pytest.raises(asktell.InvalidArgument, match="client_max_body_size"):
            proxy.client.studies()
    finally:
        trigger_file.unlink()


def test_login_accepts_same_origin_header_and_rejects_cross_site(proxy, http_client):
    def log_in(headers):
        return http_client.post("/login", data={"token": proxy.token}, headers=headers).status_code

    assert log_in({"origin": "https://other.test"}) == 403
    assert log_in({"origin": "https://127.0.0.1:1", "sec-fetch-site": "same-site"}) == 403
    assert not http_client.cookies
    assert log_in({"origin": proxy.origin}) == 303
    assert http_client.get("/").status_code == 200


def test_trailing_slash_redirect_keeps_path_prefix(proxy, http_client):
    response = http_client.get("/study/?study=a%20b")
    assert response.next_request.url == f"{proxy.origin}/asktell/study?study=a%20b"


def test_browser_login_ask_and_logout_keep_path_prefix(proxy, browser, name):  # noqa: F811
    study = proxy.client.study(name, space=SPACE, minimize="loss")
    with browser.new_context(ignore_https_errors=True) as context:
        page, urls = context.new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto(f"{proxy.origin}/asktell/bench?study={name}")
        page.locator("[name=token]").fill(proxy.token)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Ask for experiments").click()
        expect(page.get_by_role("link", name="Trial 1", exact=True)).to_be_visible(timeout=60_000)
        assert study.trial(1).state == "running"
        assert [(cookie["path"], cookie["secure"]) for cookie in context.cookies()] == [("/asktell", True)]
        page.get_by_role("button", name="Sign out").click()
        page.locator("[name=token]").wait_for()
        assert context.cookies() == []
    assert [url for url in urls if not url.startswith(f"{proxy.origin}/asktell/")] == []
