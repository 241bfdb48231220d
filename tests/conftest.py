import os

# Tests run side by side, where idle threads that spin would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# They start the command hundreds of times, and each would compile all of tagmine again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

pytest_plugins = ["clusters"]
