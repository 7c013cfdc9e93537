"""Writing a starter project."""

from pathlib import Path
from tempfile import TemporaryDirectory

import liftline
from liftline.data import atomic_path
from liftline.data.shop import Shop

_FOLDERS = ("pipelines", "features", "models", "mlflow_config")


def write_starter(folder: Path, customers: int) -> list[Path]:
    """Write what is not there yet, and return it. Nothing is ever overwritten."""
    package = Path(liftline.__file__).parent
    # A wheel carries the files; a checkout has them at its root.
    origin = package / "starter" if (package / "starter").is_dir() else package.parents[1]
    written = []
    for source in sorted(file for name in _FOLDERS for file in (origin / name).glob("*.yaml")):
        if not (target := folder / source.relative_to(origin)).exists():
            with atomic_path(target) as draft:
                draft.write_bytes(source.read_bytes())
            written.append(target)
    data = folder / "data"
    with TemporaryDirectory(dir=folder) as scratch:
        Shop(customers).write(Path(scratch))
        tables = sorted(Path(scratch).iterdir())
        # The shop's tables belong together, and must not be mixed with a user's own.
        if not any((data / table.name).exists() for table in tables):
            data.mkdir(exist_ok=True)
            written += [table.replace(data / table.name) for table in tables]
    return written
