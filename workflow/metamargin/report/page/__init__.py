"""report.html: a study on one page that needs no other file."""
