"""What the commands do differently for a tagger, a classifier, an outlier detector and a parser."""
