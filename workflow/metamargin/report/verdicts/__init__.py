"""What the results show: differences between the losses, and the papers' claims."""
