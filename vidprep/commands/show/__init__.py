"""`show`: a contact sheet of a dataset."""
