"""One module per DVC stage: read a plan and files, call the library, write files."""
