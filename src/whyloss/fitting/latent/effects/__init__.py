"""Random effects: an unknown with an entry for each group, integrated out."""
