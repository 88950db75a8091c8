# A test checks the example unit with systemd's own verifier.
need systemd-analyze systemd
