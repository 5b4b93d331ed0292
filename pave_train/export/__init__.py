"""What leaves a workspace: a trained actor as a bundle, and episodes as a LeRobot dataset.

The PyTorch runtime is here too, since only `pave_train` may import torch.
"""
