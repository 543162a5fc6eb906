"""Our molecules are graphs already, so nothing is parsed."""

smiles2graph = None
