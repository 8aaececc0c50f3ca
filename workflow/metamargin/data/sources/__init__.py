"""The labelled images in a dataset's folders, CSV files, archives, Parquet files and pickles.

Each kind of source becomes a stream of `entry.Entry`. A `listing.Listing` labels them without
reading an image, and a `source.Source` then reads them. Planning lists folders and CSV files to
hash them, so only `source` and the readers of packed files go beyond the standard library.
"""
