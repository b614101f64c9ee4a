"""Results and checkpoints as files. docs/formats.md describes them."""
