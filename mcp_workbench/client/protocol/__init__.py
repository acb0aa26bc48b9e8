"""The rules of the protocol, in each revision. Nothing here sends or receives."""
