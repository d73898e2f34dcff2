"""The files of a product's folder that are code, or that code may read."""

from collections.abc import Iterable
from pathlib import Path

from .digests import files_below


def build_files(home: Path, other_folders: Iterable[Path] = ()) -> list[Path]:
    """All in these folders, but for the product's own YAML and the folders of tools, such as `.git`."""
    paths = {Path(path) for path in files_below({home, *other_folders})}
    return sorted(path for path in paths if not is_spec_file(path, home))


def is_spec_file(path: Path, home: Path) -> bool:
    """What these say of a table is in its spec."""
    is_in_place = path.parent == home / "tables" or path == home / f"dataproduct{path.suffix}"
    return is_in_place and path.suffix in (".yaml", ".yml")
