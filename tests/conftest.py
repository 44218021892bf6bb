import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import medvqa

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("MEDVQA_DATA")
    if not folder:
        pytest.skip("needs real photographs: set MEDVQA_DATA to the data folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def model():
    return medvqa.load(device="cpu")


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
