"""The limits on what a model takes. The manual's page on limits lists them."""

MOST_RANKED = 10_000  # k, in k-best
MOST_SAMPLES = 1_000_000  # n, in one call of `sample`
MOST_CLASSES = 20_000
MOST_STATES = 5_000  # labels of a chain, a graph or segments, times any hidden states: their pairs have weights
MOST_SYMBOLS = 1_000  # on either side of a pair that a transducer is to align
MOST_WORDS_OF_RAW_SENTENCE = 2_000  # for a tagger, which cuts a longer one
