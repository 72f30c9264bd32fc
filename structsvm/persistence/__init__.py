"""Model files, checkpoints, pickles, and the upgrades that keep those of earlier releases opening."""
