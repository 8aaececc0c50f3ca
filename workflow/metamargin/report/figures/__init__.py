"""The figures, each as PDF and PNG with its points as CSV, and the alignment pictures."""
