"""From raw images to batches: sources, the image store, splits, episodes, augmentation."""
