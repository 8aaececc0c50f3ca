"""The methods as a researcher would first write them. No code is shared with the package."""
