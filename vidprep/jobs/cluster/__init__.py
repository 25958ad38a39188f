"""Runs a batch's tasks on a Ray cluster: an actor for each job, which drives an ordinary worker process."""
