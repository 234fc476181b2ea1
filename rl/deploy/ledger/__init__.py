"""A ledger keeps a total over many episodes, by turning the dial as real costs come in."""
