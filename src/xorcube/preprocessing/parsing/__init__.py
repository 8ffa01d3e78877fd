"""Parse the text of table cells: numbers, dates and names."""
