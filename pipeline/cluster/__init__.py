"""Where heavy work runs: in this process, or as tasks on a Ray cluster."""
