"""A conversion job: a folder of converted files that follows a folder or glob of sources.

``planning`` decides what to convert, ``writing`` converts and verifies it, and ``ledger`` notes
what is done. ``job`` runs them in order, and ``summary`` holds what it reports.
"""
