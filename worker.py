"""Builds the clients from the configuration and runs the Temporal worker."""
