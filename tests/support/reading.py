"""Text or bytes, read back as a table through the product's readers."""

from fairfhe._tables.files import read_table


def read(folder, content, name="t.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name)
