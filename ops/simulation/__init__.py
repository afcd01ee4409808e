"""Night scenes and the cameras that record them, for `darken` and for training."""
