"""Every Node.js and Python that the agents support, for the few tests that depend on a runtime's insides."""

import os
from pathlib import Path

import pytest

from tests.conftest import PYTHONS
from tests.support.node import NODES


def _more(name):
    return list(filter(None, os.environ.get(name, "").split(os.pathsep)))


MORE_PYTHONS = _more("LOOPTOP_TEST_MORE_PYTHONS")


def _name(path):
    return Path(path).parents[1].name if path else "node"


@pytest.fixture(params=[*NODES, *_more("LOOPTOP_TEST_MORE_NODES")], ids=_name)
def every_node(request):
    if request.param is None:
        pytest.skip("Node.js is not installed")
    return request.param


@pytest.fixture(params=[*PYTHONS, *MORE_PYTHONS], ids=_name)
def every_python(request):
    return request.param
