"""A real kube-apiserver on loopback. It has no nodes, so it checks and stores objects, and runs no pod."""

import secrets
from contextlib import ExitStack, contextmanager

import httpx
import yaml

from tests.deploy.tools.programs import TOOLS, run
from tests.support.processes import PLAIN, Process, answers, free_port


@contextmanager
def api_server(folder):
    """Yields a kubectl that uses only this server, and fails on any warning."""
    token, port = secrets.token_hex(16), free_port()
    url, store, peers = (
        f"https://127.0.0.1:{port}",
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
    )
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    config = {
        "clusters": [{"name": "own", "cluster": {"server": url, "insecure-skip-tls-verify": True}}],
        "users": [{"name": "own", "user": {"token": token}}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        "current-context": "own",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))

    def is_ready():
        try:
            return httpx.get(f"{url}/readyz", headers={"Authorization": f"Bearer {token}"}, **PLAIN).is_success
        except httpx.TransportError:
            return False

    def kubectl(*arguments, **settings):
        own = ["--kubeconfig", folder / "kubeconfig", "--cache-dir", folder / "cache", "--warnings-as-errors"]
        return run(TOOLS / "kubectl", *own, *arguments, **settings)

    etcd = f"--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peers} --data-dir=etcd"
    server = f"""
        --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} --cert-dir=.
        --token-auth-file=tokens --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-account-issuer={url} --service-cluster-ip-range=10.0.0.0/24 --endpoint-reconciler-type=none
    """
    with ExitStack() as running:
        for name, flags, ready in (
            ("etcd", etcd, lambda: answers(f"{store}/health")),
            ("kube-apiserver", server, is_ready),
        ):
            process = Process([TOOLS / name, *flags.split()], folder / f"{name}.log", ready=ready).start()
            running.callback(process.kill)
            process.wait_ready()
        yield kubectl
