"""One task for each kind of model: `tagger`, `classifier`, `one_class`, `parser` and `dependency_parser`.

Each has `train(args)`, `predict(model, spec, args)` and `evaluate(model, spec, args)`. They share the other modules.
"""
