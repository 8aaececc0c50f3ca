"""Speed beside easyfsl and plain PyTorch (`python -m benchmarks`), and `benchmarks.memory`."""
