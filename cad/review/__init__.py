"""Reading exams in a browser, correcting their marks, and exporting the corrections as a data set."""
