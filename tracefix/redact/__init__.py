"""Removes secrets from whatever is stored, shown to a model or sent out."""

from tracefix.redact.redactor import Redactor

__all__ = ["Redactor"]
