"""Memories: trained ones within the policy, and frozen ones that are computed while sampling."""
