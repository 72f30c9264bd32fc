"""The scikit-learn front ends."""
