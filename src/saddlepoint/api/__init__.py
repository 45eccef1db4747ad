"""The verbs that choose a method by the kind of source."""
