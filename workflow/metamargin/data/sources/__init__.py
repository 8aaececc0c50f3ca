"""The labelled images in folders, files of labels, archives, Parquet files and pickles.

Each kind of source becomes a stream of `entry.Entry`. A `listing.Listing` labels them without
reading an image, and a `source.Source` then reads them. Planning lists folders and files of labels
to hash them, so only `source` and the readers of packed files go beyond the standard
library.
"""
