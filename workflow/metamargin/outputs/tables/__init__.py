"""The tables that any study may have, and the document that gathers all tables."""
