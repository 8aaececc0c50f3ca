"""The few-shot methods: their base class, and one file for each."""
