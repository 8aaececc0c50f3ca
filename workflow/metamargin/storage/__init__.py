"""Writing, reading and naming the files that users keep."""
