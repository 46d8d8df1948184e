"""Transports for `Service.call`. The network transports call it through `auth.AuthorizedService`."""
