"""The devices that tests run on. A missing WebGPU is a failure, never a skip."""

import os

import hypothesis
import pytest

import kernelry
from hub import Hub

os.environ["KERNELRY_TUNING"] = "none"  # not the table of whoever runs the tests

hypothesis.settings.register_profile("kernelry", deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("kernelry")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests, and the sweeps in full")
    parser.addoption("--models", action="store_true", help="also export and run all the models with real weights")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full")
    config.addinivalue_line("markers", "models: runs only with --models")


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        return all(config.getoption(f"--{name}") or not item.get_closest_marker(name) for name in ("full", "models"))

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


def open_device(name):
    if name == "browser":
        return kernelry.Device("webgpu", limits="default")
    return kernelry.Device.shared(name) if name in ("cpu", "webgpu") else kernelry.Device("cpu", isa=name)


@pytest.fixture(scope="session", params=["cpu", "webgpu"])
def device(request):
    return open_device(request.param)


@pytest.fixture(scope="session", params=[*kernelry.instruction_sets(), "webgpu", "browser"])
def any_device(request):
    """Each instruction set, and WebGPU with and without its optional features."""
    return open_device(request.param)


@pytest.fixture(scope="session")
def browser():
    return open_device("browser")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """It stands for the Hub, and the caches are the test's own."""
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("KERNELRY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hf/hub"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    yield server
    server.close()
