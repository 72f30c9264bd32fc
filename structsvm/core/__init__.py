"""The contract between structures and solvers, its adapters, and the one `Problem` above it."""
