"""What happens, and in which order. Everything here must replay deterministically."""
