"""Runs a repository's tests in a sandbox, and reads what became of each."""
