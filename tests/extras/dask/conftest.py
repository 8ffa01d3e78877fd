import pytest
from distributed import Client, LocalCluster


@pytest.fixture
def client():
    """A client of a local cluster with two single-threaded worker processes."""
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as dask_client,
    ):
        yield dask_client
