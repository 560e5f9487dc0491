"""The models, offline clustering and lineage: arrays in, arrays out."""
