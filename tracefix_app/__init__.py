"""What people and senders touch: the command line, the bridge and the demo."""
