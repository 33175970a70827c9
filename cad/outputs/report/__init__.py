"""The HTML report: one page, with its pictures in a folder beside it."""
