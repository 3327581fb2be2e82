"""One formula in another language: program text, a spreadsheet cell, LaTeX or SymPy."""
