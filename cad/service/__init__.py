"""`cad serve`: takes exams from a PACS, has them analysed, and sends the reports back."""
