"""What steps hand on. A run folder travels as one archive, since artifacts have quotas."""

import shutil
import tarfile
from pathlib import Path

from harness.compare.baseline import Baseline
from harness.errors import MachineFault
from harness.report.formats import html, junit
from harness.results.folder import RunFolder, replace_file


def emptied(folder: Path) -> Path:
    """An agent's checkout may still hold an earlier job's files."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def pack(run: Path, archive: Path) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(run, "run")


def unpack(archive: Path, into: Path) -> Path:
    """Plain files only, and only beneath `into`."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                target = (into / member.name).resolve()
                source = tar.extractfile(member) if member.isfile() else None
                if source and target.is_relative_to(into.resolve()):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(source, file)
    except (OSError, EOFError, tarfile.TarError) as error:
        raise MachineFault(f"cannot unpack {archive}: {error}; retry its job") from error
    return into / "run"


def publish(folder: RunFolder, into: Path, baseline: Baseline | None = None) -> dict[str, str]:
    """Writes a run's artifacts, and returns those worth a link."""
    pack(folder.path, into / "run.tar.gz")
    replace_file(into / "run.json", folder.run.to_json())
    replace_file(into / "report.html", html.render(folder.run, baseline))
    replace_file(into / "junit.xml", junit.render(folder.run))
    return {"Report": str(into / "report.html"), "Run folder": str(into / "run.tar.gz")}
