"""The files and messages that a study gives its user. Start at `registry`.

Planning imports the registry, so only the code that draws imports more than the standard library
at the top of its module.
"""
