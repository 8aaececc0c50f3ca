"""From the records of evaluations and measurements to a study's reports. Start at `registry`.

Planning imports the registry, so only the code that draws imports more than the standard library
at the top of its module.
"""
