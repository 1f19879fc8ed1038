"""Whether real projects work with `--setup auto`, and whether the exit code tells the truth about them."""
