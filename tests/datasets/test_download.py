"""The MNIST download, against a server on the loopback address."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from idx_files import GZIPPED, assert_is_idx_dataset

from xorcube.datasets import download, load


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the files under /good, corrupt under /corrupt, and nothing elsewhere."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            _, mirror, name = self.path.split("/")
            self.send_response(200 if mirror in ("good", "corrupt") else 404)
            self.end_headers()
            self.wfile.write(GZIPPED[name] if mirror == "good" else b"corrupt")

        def log_message(self, *args):
            pass

    def use_mirrors(*mirrors):
        urls = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in mirrors]
        monkeypatch.setattr(download, "MIRRORS", urls)

    checksums = {name: f"md5:{hashlib.md5(data).hexdigest()}" for name, data in GZIPPED.items()}
    monkeypatch.setattr(download, "CHECKSUMS", checksums)
    monkeypatch.setenv("XORCUBE_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.use_mirrors = use_mirrors
        use_mirrors("good")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_fetch_mnist_redownloads_corrupt_file(server, tmp_path):
    for _ in range(2):
        assert_is_idx_dataset(load("mnist"))
    assert len(server.requests) == 4
    (tmp_path / "mnist" / "t10k-labels-idx1-ubyte.gz").write_bytes(b"corrupt")
    assert_is_idx_dataset(load("mnist"))
    assert len(server.requests) == 5


def test_fetch_mnist_skips_failing_mirrors(server):
    server.use_mirrors("gone", "corrupt", "good")
    assert_is_idx_dataset(load("mnist"))


def test_fetch_mnist_discards_wrong_checksum(server, tmp_path):
    server.use_mirrors("corrupt")
    with pytest.raises(OSError, match="a wrong checksum"):
        load("mnist")
    assert not list((tmp_path / "mnist").iterdir())


def test_fetch_mnist_offline_error(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(
        OSError, match=r"ConnectionError.*offline.*directory as `source`.*`source='digits'`"
    ):
        load("mnist")
