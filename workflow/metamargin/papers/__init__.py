"""A package for each paper. Nothing imports these by name: `report.paper` finds them."""
