"""One task for each kind of model: `tagger`, `classifier`, `parser` and so on.

Each has `train(args)`, `predict(model, spec, args)` and `evaluate(model, spec, args)`. They share the other modules.
"""
