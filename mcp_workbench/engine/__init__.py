"""Runs collections and emits events. Nothing here prints.

The modules of this folder are the door. Other packages may not import from the folders below it.
"""
