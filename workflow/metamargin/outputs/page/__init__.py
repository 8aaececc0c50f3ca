"""report.html: a study on one page that needs no other file."""

from metamargin.report.declaration import Report, lazy

_write = lazy("outputs.page.content:write_page")
REPORTS = [Report("report.html", _write, needs_images=True, includes=".*")]
