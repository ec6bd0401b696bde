"""Pure: the names of GPUs and other accelerators, and the node labels that tell of them."""
