"""The service's configuration: `tracefix.toml`."""
