import os

# Tests run two at a time. This must be set before torch and numpy load.
os.environ["OMP_NUM_THREADS"] = "1"
