"""Encodes requests and decodes replies, in each wire format that astra speaks."""
