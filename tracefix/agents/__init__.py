"""Agents, and the tools through which they see and change a repository."""
