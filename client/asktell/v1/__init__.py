"""Messages generated from `proto/asktell/v1` by `make stubs`."""
