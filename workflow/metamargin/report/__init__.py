"""What reports are built from: results, statistics, notes, tables and figures."""
