"""Studies as tables: CSV, TSV, workbooks, JSON Lines and pandas frames.

`readers` and `workbooks` extract a table from a file, `columns`, `cells` and `rows` parse it, `matching`
finds each row's trial, and `importer` stores the differences. `exporter` writes tables, and
`schema_inference` derives a study file or a pool from one.
"""
