"""From a training set to a model: one `train`, and the kinds of problem that it takes."""
