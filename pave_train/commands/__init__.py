"""The offline subcommands of `pave`. Each imports heavy libraries only when it runs."""

import os

# PyTorch reads this when it first allocates. Small pages make a large model's tensors slow to come by on a CPU.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
