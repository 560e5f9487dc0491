"""The whole pipeline over files, with no broker."""
