"""`opsgym serve` as a process."""

from tests.support.processes import OPSGYM, Process, answers, free_port


class LocalServer(Process):
    def __init__(self, folder, *flags, **variables):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        variables = {"OPSGYM_DATA_DIR": folder, "PORT": port, **variables}
        super().__init__(
            [OPSGYM, "serve", *flags], folder / "serve.log", env=variables, ready=lambda: answers(f"{self.url}/ready")
        )
