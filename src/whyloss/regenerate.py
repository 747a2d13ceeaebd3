"""`python -m whyloss.regenerate`: rewrite generated/ and the gallery from the named models, in a checkout."""

from pathlib import Path

from whyloss.codegen.documents.formats.gallery import gallery
from whyloss.codegen.documents.options import Options
from whyloss.derive.base.errors import WhylossError
from whyloss.model import Model
from whyloss.model_files import named_models

COMMAND = "python -m whyloss.regenerate"


def generated_files(models: dict[str, Model]) -> dict[Path, str]:
    """The content of every generated file, by its path in the repository."""
    files = {}
    for name, model in models.items():
        files[Path("generated", f"{name}.py")] = model.source()
        files[Path("generated", f"{name}.tex")] = model.latex()
    documents = {name: model.documents(Options())[0] for name, model in models.items()}
    statements = {name: model.statements for name, model in models.items()}
    return files | {Path("docs", "gallery.md"): gallery(documents, statements)}


def strays(root: Path, files: dict[Path, str]) -> list[Path]:
    """Modules and documents of models that are no longer named."""
    found = [path for pattern in ("*.py", "*.tex") for path in sorted((root / "generated").glob(pattern))]
    return [path for path in found if path.name != "__init__.py" and path.relative_to(root) not in files]


def regenerate(root: Path) -> None:
    if not (root / "derive" / "model" / "named_models.toml").is_file():
        raise WhylossError(f"{root} is not a checkout of whyloss. Run `{COMMAND}` at the top of one.")
    models = {name: Model.load(name) for name in named_models()}
    for name, model in models.items():
        if not (report := model.verify()).ok:
            raise WhylossError(f"{name}: {report.summary} Nothing was written.")
    files = generated_files(models)
    for path, content in files.items():
        (root / path).write_text(content, encoding="utf-8", newline="\n")
    print(
        f"Wrote {len(files)} files.",
        *(f"No named model gives {path}; delete it." for path in strays(root, files)),
        sep="\n",
    )


if __name__ == "__main__":
    try:
        regenerate(Path.cwd())
    except WhylossError as error:
        raise SystemExit(str(error)) from None
