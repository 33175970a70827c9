"""The one record of what was found: an SQLite file in the output folder."""
