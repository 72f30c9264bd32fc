"""Pretrained encoders, and the networks on top of them. Only this package and `structsvm.torch` use PyTorch."""
