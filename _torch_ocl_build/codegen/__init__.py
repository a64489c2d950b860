"""Writes the operators' declarations, wrappers and registrations, and embeds the kernels."""

from pathlib import Path

from . import emit, schemas, table


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an unchanged file's time alone, so that ninja does not rebuild from it."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def generate(root: Path, target: Path) -> list[Path]:
    """Writes into `target`, and returns the files to compile."""
    families = table.load((root / "backend/ops/table.yaml").read_text("utf-8"), schemas.load())
    files = {"kernel_sources.cpp": emit.kernel_sources(root / "kernels")}
    files["python_operators.inc"] = emit.python_operators(families)
    for family, entries in families.items():
        if any(entry.way != "python" or entry.operator.schema for entry in entries):
            stem = family.rpartition("/")[2]
            files[f"{stem}.h"] = emit.declarations(entries)
            files[f"register_{stem}.cpp"] = emit.registrations(stem, entries)
    for name, text in files.items():
        write_if_changed(target / name, text)
    return [target / name for name in files if name.endswith(".cpp")]
