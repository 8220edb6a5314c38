"""127.0.0.2 stands for a public address."""

import json
import re
import shutil
import socket
import ssl
import subprocess

import httpx2
import pytest

from memoryd.api.app import create_app
from memoryd.config.home import Home
from memoryd.config.settings import load_settings
from memoryd.daemon.process import serve as run
from memoryd.schemas.errors import InvalidInputError
from tests.support.requiring import require
from tests.support.service import serve

PUBLIC = "127.0.0.2"


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"HOST": PUBLIC}, "in the clear"),
        ({"HOST": PUBLIC, "TLS_KEY": "key.pem"}, "TLS needs all of"),
        ({"TLS_CERTIFICATE": "junk.pem", "TLS_KEY": "junk.pem"}, "TLS needs all of"),
        ({"HOST": PUBLIC, "TLS_CERTIFICATE": "gone.pem", "TLS_KEY": "gone.pem"}, "No such file"),
        ({"HOST": PUBLIC, "TLS_CERTIFICATE": "junk.pem", "TLS_KEY": "junk.pem"}, "must be a PEM"),
        ({"HOST": "my laptop"}, "server.host"),
        ({"HOST": PUBLIC, "PUBLIC_URL": "memory.test"}, "server.public_url"),
        ({"HOST": PUBLIC, "PUBLIC_URL": "https://memory.test/sub"}, "no path"),
    ],
)
def test_an_unprotected_address_is_refused_before_any_is_bound(monkeypatch, server, words):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it was bound"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    home = Home.locate()
    home.create()
    (home.folder / "junk.pem").write_text("not a certificate")
    env = {f"MEMORYD_SERVER__{name}": value for name, value in server.items()}
    with pytest.raises(InvalidInputError, match=words):
        run(home, load_settings(home, env), create_app)


async def test_a_stated_proxy_has_its_host_and_origin_accepted(tmp_path):
    async with serve(tmp_path, server={"public_url": "https://Memory.test:443/"}) as memory:
        app = create_app(memory.runtime, lambda: "own")
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app),
            base_url=f"http://{PUBLIC}:6368",
            headers={"Authorization": "Bearer own"},
        ) as http:
            proxied = {"Host": "memory.test"}
            for headers, status in [
                ({}, 200),
                (proxied | {"Origin": "https://memory.test"}, 200),
                (proxied | {"Origin": "http://memory.test"}, 403),
                (proxied | {"Authorization": "Bearer other"}, 401),
                ({"Host": "other.test", "X-Forwarded-Host": "memory.test"}, 403),
            ]:
                assert (await http.get("/api/status", headers=headers)).status_code == status
            link = (await http.post("/api/ui/code")).json()["path"]
            assert "Secure" in (await http.get(link, headers=proxied)).headers["set-cookie"]


def test_a_named_token_works_over_tls_while_local_commands_use_loopback(tmp_path, start_daemon):
    require(shutil.which("openssl"), "openssl is not installed")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", f"subjectAltName=IP:{PUBLIC}", "-out", certificate, "-keyout", key]
    subprocess.run([*making.split(), *files], check=True, capture_output=True)
    daemon = start_daemon(
        MEMORYD_SERVER__HOST=PUBLIC,
        MEMORYD_SERVER__PUBLIC_PORT=0,
        MEMORYD_SERVER__TLS_CERTIFICATE=certificate,
        MEMORYD_SERVER__TLS_KEY=key,
    )
    log = Home.locate().log_file.read_text()
    url = re.search(rf"https://{PUBLIC}:\d+", log)[0]
    assert daemon.url.startswith("http://127.0.0.1:")

    token = daemon.cli("token", "create", "laptop", "-p", "shop", "--read-only").stdout.strip()
    assert "laptop\tshop\tread\t" in daemon.cli("token", "list").stdout
    remote = {"MEMORYD_URL": url, "MEMORYD_TOKEN": token, "SSL_CERT_FILE": certificate}
    assert json.loads(daemon.cli("status", "--json", **remote).stdout)["counts"]["projects"] == 1

    trusting = ssl.create_default_context(cafile=certificate)
    headers = {"Authorization": f"Bearer {token}", "Origin": url}
    with httpx2.Client(base_url=url, verify=trusting, headers=headers, trust_env=False) as http:
        assert http.get("/api/status").status_code == 200
        assert http.get("/api/status", headers={"Origin": "https://other.test"}).status_code == 403
        daemon.cli("token", "revoke", "laptop")
        assert http.get("/api/status").status_code == 401
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.output.read_text()
