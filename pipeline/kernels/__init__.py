"""The fast core: differentiable operations with a compiled CPU path and a PyTorch path."""
