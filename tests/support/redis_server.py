"""A real Redis on a free loopback port, which a test can stop and start."""

import subprocess
import time
from contextlib import contextmanager, suppress

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.real import free_port, require

PASSWORD = "redis-test-password"


class RedisServer:
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=Retry(NoBackoff(), 0))
        self._command = [require("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self._command += ["--requirepass", PASSWORD, "--dir", str(folder), "--save", ""]

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with suppress(redis.ConnectionError):
                return self.client.ping()
            time.sleep(0.01)
        raise AssertionError("redis-server did not start")

    def stop(self):
        self.client.close()
        self.process.kill()
        self.process.wait()


@contextmanager
def redis_server(folder):
    server = RedisServer(folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()
