"""The `wlac` command: option parsing, validation and output, one module per subcommand.

Commands import their implementations lazily, so that serving never loads torch.
"""

import os

# Before NumPy loads. Its products are small, and its threads would spin on the decoder's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
