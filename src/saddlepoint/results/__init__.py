"""What the verbs return. The words that they print are in `report/text`."""
