"""A PostgreSQL server, an S3 server and a line to either that can be cut: all on loopback."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from liftline.pipelines.servers import LOOPBACK, free_port

PASSWORD = "pg/Secret+7f3a"
SECRET_KEY = "s3SecretKey9c41d"


@contextmanager
def postgres():
    """Yields the port. The user is `shop`, in the database `postgres`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    folder, port = Path(tempfile.mkdtemp()), free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it will not run as root
    (folder / "password").write_text(PASSWORD)
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [programs / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run("initdb", "-N", "-E", "UTF8", "-U", "shop", "-A", "scram-sha-256", "--pwfile=password")
    settings = f"-h {LOOPBACK} -p {port} -k '' -c fsync=off -c timezone=Asia/Kolkata"
    run("pg_ctl", "-w", "-l", "log", "-o", f"{settings} -c datestyle=German", "start")
    try:
        yield port
    finally:
        run("pg_ctl", "-w", "-m", "immediate", "stop")
        shutil.rmtree(folder)


def postgres_url(port, password="pg%2FSecret%2B7f3a"):
    return f"postgresql://shop:{password}@{LOOPBACK}:{port}/postgres"


@contextmanager
def s3():
    """Yields the port, and a client. The environment points at it, and it has the bucket `lake`."""
    import boto3
    from moto.server import ThreadedMotoServer

    port = free_port()
    endpoint = f"http://{LOOPBACK}:{port}"
    settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    settings |= {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "liftline-test",
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with mock.patch.dict(os.environ, settings, clear=True):
        server = ThreadedMotoServer(LOOPBACK, port, verbose=False)
        server.start()
        try:
            keys = {"aws_access_key_id": "liftline-test", "aws_secret_access_key": SECRET_KEY}
            client = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
            client.create_bucket(Bucket="lake")
            yield port, client
        finally:
            server.stop()


class Line:
    """Passes bytes to and from a port, and drops every connection once `limit` were sent."""

    def __init__(self, target, limit=float("inf")):
        self.target, self.limit, self.sent, self.received = target, limit, 0, 0
        self.listener = socket.create_server((LOOPBACK, 0))
        self.port = self.listener.getsockname()[1]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with client, socket.create_connection((LOOPBACK, self.target)) as server, suppress(OSError):
            while self.sent < self.limit:
                for end in select.select([client, server], [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    self.sent += len(data) * (end is client)
                    self.received += len(data) * (end is server)
                    (server if end is client else client).sendall(data)
