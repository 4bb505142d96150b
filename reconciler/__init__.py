"""Transactional deletion for a RAG platform, with cleanup that converges."""
