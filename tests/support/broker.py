"""A real Mosquitto on a free loopback port, with its files in a folder of the test's."""

import getpass
import os
import shutil
import socket
import subprocess

from tests.support.requiring import require
from tests.support.waiting import wait_until

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")


class Broker:
    def __init__(self, folder, *settings):
        require(MOSQUITTO, "Mosquitto is not installed")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / "mosquitto.conf"
        usual = [f"user {getpass.getuser()}", "log_dest none", f"listener {self.port} 127.0.0.1"]
        self.config.write_text("\n".join([*usual, *(settings or ["allow_anonymous true"]), ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config])
        wait_until(self._listens)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        assert self.process.poll() is None, "Mosquitto exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
