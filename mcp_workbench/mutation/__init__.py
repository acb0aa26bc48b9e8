"""`workbench mutate`: would a suite notice if the server's answers changed?"""
