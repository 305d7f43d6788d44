"""The alerts and the documented scrape, in a real Prometheus."""

import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import yaml

from tests.deploy.tools.programs import TOOLS
from tests.support.api import TRACK, Api, ok
from tests.support.manual import PAGES, example
from tests.support.processes import PLAIN, Process, answers, free_port, wait_for
from tests.support.programs import ROOT
from tests.support.sockets import Socket

ALERTS = ROOT / "deploy/alerts.yml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
TROUBLE = """\
opsgym_dependency_up{dependency="crm"} 0
opsgym_request_seconds_count{status="503"} RISING
opsgym_step_seconds_bucket{env="supply",le="1.0"} 0
opsgym_step_seconds_bucket{env="supply",le="2.5"} RISING
opsgym_step_seconds_bucket{env="supply",le="+Inf"} RISING
opsgym_redis_used_bytes 90
opsgym_redis_max_bytes 100
opsgym_outbox_age_seconds 61
opsgym_set_aside_episodes 1
opsgym_waiting_trials 5
opsgym_model_requests_total{model="m",outcome="down"} RISING
"""


class _Troubled(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(TROUBLE.replace("RISING", str(time.monotonic() * 1000)).encode())

    def log_message(self, *args):
        pass


@contextmanager
def prometheus(folder, ports, key=""):
    """Yields a function that queries Prometheus. It has the documented config, with other addresses and intervals."""
    folder.mkdir()
    (folder / "key").write_text(key)
    config = yaml.safe_load(example("operations.md", "yaml"))
    config |= {"rule_files": [str(ALERTS)], "global": {"scrape_interval": "1s", "evaluation_interval": "200ms"}}
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    job["authorization"]["credentials_file"] = str(folder / "key")
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    url = f"http://127.0.0.1:{free_port()}"
    command = [TOOLS / "prometheus", f"--web.listen-address={url.removeprefix('http://')}"]
    process = Process(command, folder / "log", ready=lambda: answers(f"{url}/-/ready")).start()

    def labels(query, name):
        found = ok(httpx.get(f"{url}/api/v1/query", params={"query": query}, **PLAIN))["data"]["result"]
        return {each["metric"][name] for each in found}

    try:
        process.wait_ready()
        yield labels
    finally:
        process.kill()


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_deployment(stack, tmp_path):
    with Socket(stack.url) as socket:
        socket.refused("step", TRACK)
        socket.reset()
        socket.step(TRACK)
    with Api(stack.url) as api:
        ok(api.post("/v1/steps", json={"items": [{"id": "0" * 32, "action": TRACK}]}))
    key = stack.new_key("--play-only", "--project", "monitoring")["key"]
    with (
        HTTPServer(("127.0.0.1", 0), _Troubled) as exporter,
        prometheus(tmp_path / "troubled", [exporter.server_port]) as troubled,
        prometheus(tmp_path / "healthy", [stack[name].command[-1] for name in ("gateway", "worker")], key) as healthy,
    ):
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        risen, names = set(), {rule["alert"] for rule in RULES}
        # The alert for a missing gateway fires before the first scrape.
        wait_for(lambda: risen.update(troubled("ALERTS", "alertname")) or risen == names, "every alert", pause=0.2)
        exporter.shutdown()

        wait_for(lambda: len(healthy("up == 1", "instance")) == 2, "both scrapes", pause=0.2)
        wait_for(lambda: not healthy("ALERTS", "alertname"), "the alerts to clear", pause=0.2)
        scraped = healthy('{__name__=~"opsgym_.*"}', "__name__")
    assert set(re.findall(r"opsgym_\w+", ALERTS.read_text())) <= scraped
    families = {re.sub("_(bucket|count|sum)$", "", name) for name in scraped if not name.endswith("_created")}
    assert set(re.findall(r"`(opsgym_\w+)", PAGES["operations.md"])) == families
