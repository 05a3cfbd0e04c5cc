"""Long runs of stock jobs, for `make test-jobs`. They use the servers of the compatibility tests."""

from tests.compat.conftest import hdfs, history_server, network_refusal, private_network, site  # noqa: F401
