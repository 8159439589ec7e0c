"""What users write: a mesh and its agents, as a mesh file or as custom resources."""
