"""Reading onto a GPU. Only `opening` can be imported without torch."""
