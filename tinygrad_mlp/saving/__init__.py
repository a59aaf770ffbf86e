"""Model files, and the way to and from PyTorch."""
