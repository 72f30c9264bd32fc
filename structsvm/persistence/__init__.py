"""Model files, checkpoints, pickles, and the migrations that keep those of earlier releases opening."""
