"""Printed stack traces: one module a language, each with a `find` function."""
