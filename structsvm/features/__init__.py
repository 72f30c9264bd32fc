"""From inputs to rows of features: dense, sparse, named, or templates."""
