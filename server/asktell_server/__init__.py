"""The asktell server: storage, request handlers, optimizer and transports."""
