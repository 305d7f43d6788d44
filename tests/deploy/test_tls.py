"""Managed stores: TLS under a private authority, and passwords that a URL must escape."""

import shutil
import subprocess
from urllib.parse import quote

import pytest

from tests.support import programs
from tests.support.api import Api
from tests.support.processes import Process, free_port, wait_for

PASSWORD = "p@ss/w:rd%41+#?"


@pytest.fixture(scope="module")
def managed(deployed):
    """The variables, and the certificate that both stores present."""
    home = deployed.folder / "postgres"
    key, certificate = home / "tls.key", home / "tls.crt"
    subject = ["-subj", "/CN=stores", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject]
    subprocess.run(make, check=True, capture_output=True)
    key.chmod(0o600)
    shutil.chown(key, home.stat().st_uid)
    for name, value in {"ssl_key_file": key, "ssl_cert_file": certificate, "ssl": "on"}.items():
        deployed.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    deployed.sql("SELECT pg_reload_conf()")
    deployed.sql(f"CREATE ROLE tenant LOGIN PASSWORD '{PASSWORD}'")
    deployed.sql("CREATE DATABASE managed OWNER tenant")
    [(postgres_port,)] = deployed.sql("SHOW port")

    port, log = free_port(), deployed.folder / "managed-redis.log"
    tls = ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    command = [programs.find("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--save", "", *tls]
    redis = Process([*command, "--requirepass", PASSWORD], log, ready=lambda: "Ready to accept" in log.read_text())
    redis.start().wait_ready()
    wait_for(lambda: deployed.sql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [(True,)], "TLS")
    login = f"{quote(PASSWORD, safe='')}@127.0.0.1"
    variables = {
        "OPSGYM_REDIS_URL": f"rediss://:{login}:{port}/0?ssl_ca_certs={certificate}",
        "OPSGYM_BROKER_URL": f"rediss://:{login}:{port}/1?ssl_ca_certs={certificate}",
        "OPSGYM_DATABASE_URL": (
            f"postgresql://tenant:{login}:{postgres_port}/managed?sslmode=verify-full&sslrootcert={certificate}"
        ),
    }
    yield variables, certificate
    redis.stop()
    deployed.sql("ALTER SYSTEM RESET ssl")
    deployed.sql("SELECT pg_reload_conf()")


@pytest.mark.parametrize("authority", ["in the URL", "of the system"])
def test_an_evaluation_runs_over_tls(managed, another, cli, authority):
    variables, certificate = managed
    if authority == "of the system":
        variables = {name: url.partition("?ssl_")[0] for name, url in variables.items()} | {
            "SSL_CERT_FILE": certificate
        }
    cli("migrate", **variables)
    url = "http://" + another("gateway", OPSGYM_ACCESS="open", **variables).url.partition("@")[2]
    worker = another("worker", OPSGYM_GATEWAY_URL=url, **variables)
    with Api(url) as api:
        assert api.finished(api.submit("baseline", episodes=1))["status"] == "completed"
    assert "insecure" not in worker.log.read_text()


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("OPSGYM_REDIS_URL", "ssl_ca_certs", "client_name", "certificate verify failed"),
        ("OPSGYM_BROKER_URL", "tls.crt", "missing.crt", "No such file"),
        ("OPSGYM_DATABASE_URL", "tls.crt", "missing.crt", "certificate"),
    ],
)
def test_a_certificate_that_cannot_be_trusted_stops_the_start(managed, deployed, cli, name, old, new, cause):
    variables = deployed.variables("worker") | managed[0]
    [line] = cli("worker", status=1, **variables | {name: variables[name].replace(old, new)}).stderr.splitlines()
    assert line.startswith(f"Error: {name}") and cause in line and "w%3Ard" not in line
