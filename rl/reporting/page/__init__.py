"""The parts of report.html, and its templates."""
