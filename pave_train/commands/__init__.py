"""The offline subcommands of `pave`. Each imports heavy libraries only when it runs."""

import os

# PyTorch reads this at its first allocation. Without huge pages, a large model's tensors allocate slowly on a CPU.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
