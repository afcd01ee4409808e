"""The stages that a pipeline is made of. Each is one file."""
