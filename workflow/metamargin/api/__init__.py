"""What a notebook calls. It changes no folder, signal handler or setting of the process."""
