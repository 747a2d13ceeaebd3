"""The objective on given data, and the properties of the derivation that choose its solver."""
