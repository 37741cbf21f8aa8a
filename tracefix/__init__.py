"""The library: everything tracefix does, as plain synchronous Python."""
