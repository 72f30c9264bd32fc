"""All that only parsers need: grammars, tree transforms, features, the `Parse` structure and its tagger."""
