"""The papers that the studies reproduce, a package for each."""
