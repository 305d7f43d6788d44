import subprocess
import sys

from tests.support.processes import wait_for

# Celery's consumer runs for the life of its process, so it gets a process of its own.
CONSUMER = """
import sys, time
from opsgym.settings import Settings
from opsgym_worker.broker import Broker

calls = []
broker = Broker(Settings(broker_url=sys.argv[1]), lambda: calls.append(None))
broker.consume()
while len(calls) < 200:  # far more than it prefetches
    broker.top_up(64)
    time.sleep(0.01)
"""


def test_a_worker_goes_on_consuming_while_redis_refuses_acknowledgements(deployed):
    admin = deployed.redis()
    admin.execute_command("ACL SETUSER no_acks on >secret ~* &* +@all -zrem -hdel")
    port = admin.config_get("port")["port"]
    child = subprocess.Popen([sys.executable, "-c", CONSUMER, f"redis://no_acks:secret@127.0.0.1:{port}/9"])
    try:
        wait_for(lambda: child.poll() is not None, "200 messages to be consumed")
    finally:
        child.kill()
        child.wait()
        admin.execute_command("ACL DELUSER no_acks")
    assert child.returncode == 0
