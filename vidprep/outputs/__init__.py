"""A destination, local or remote: stage, commit, own, resume, prune."""
