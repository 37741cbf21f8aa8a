"""What becomes of a fix after its merge: whether it is live, and whether its error is gone."""
