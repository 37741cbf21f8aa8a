"""Decides, from test runs of its own, what a patch has earned."""
