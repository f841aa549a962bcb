"""A project: params.yaml, dvc.yaml, the stages, and the commands that work in its folder."""
