"""One module per algorithm. Importing one does not import torch."""
