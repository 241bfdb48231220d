"""The FAISS index of the reference, and the published keyword index."""
