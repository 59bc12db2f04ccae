"""The files of a case's model, and of its draft, that travel with an outside engine's launch."""

from pathlib import PurePath

from harness.errors import BadInput
from harness.matrix import Case
from harness.matrix.kinds import workload_kinds
from harness.matrix.parameters import ENGINE_ARGS
from harness.models import Shape, read_shape, resolve_model
from harness.models.completion import complete, takes_media
from harness.models.depth import lost_kinds, with_layers
from harness.models.files import CONFIG, Files, small_files

MODEL_CONFIG = f"model/{CONFIG}"


def has_dummy_weights(case: Case) -> bool:
    return bool(case.params.get(f"{ENGINE_ARGS}load_format", "dummy") == "dummy")


def model_shape(case: Case) -> Shape:
    return read_shape(resolve_model(case.params["model"], case.base, _revision(case)))


def is_multimodal(case: Case) -> bool:
    return has_dummy_weights(case) and takes_media(_model_files(case))


def draft_folder(name: str) -> str:
    """Where a draft's files are attached. It keeps its name, by which engines tell its kind."""
    return f"draft/{PurePath(name.removesuffix(CONFIG)).name.strip('.') or 'model'}"


def model_attachments(case: Case, draft: str | None = None) -> Files:
    """The model's small files under `model/`, and the draft's. None are needed for real weights."""
    if not has_dummy_weights(case):
        return {}
    files = _model_files(case)
    if case.params.get("images") and not takes_media(files):
        raise case.settings["images"].at.error(
            f"{case.params['model']} takes no images: its config has no vision_config. "
            "Remove `images`, or exclude the combination."
        )
    found = _under("model", files)
    if draft:
        try:
            read_shape(resolve_model(draft, case.base))
            found |= _under(draft_folder(draft), small_files(draft, case.base, _trusts_code(case)))
        except BadInput as error:
            raise BadInput(f"case {case.id}'s draft model: {error}") from error
    return found


def prepare(attachments: Files, case: Case) -> tuple[Files, list[str]]:
    """Cuts the model to `layers`, and makes up for missing files. The notes say what it assumed."""
    if case.workload.kind == "command":
        return attachments, []
    attachments = dict(attachments)
    notes: list[str] = []
    if layers := case.params.get("layers"):
        if MODEL_CONFIG not in attachments:
            raise case.settings["layers"].at.error(
                "`layers` needs dummy weights; remove it, or load_format"
            )
        if lost := lost_kinds(attachments[MODEL_CONFIG], layers):
            notes.append(lost)
        attachments[MODEL_CONFIG] = with_layers(attachments[MODEL_CONFIG], layers)
    if not workload_kinds()[case.workload.kind].package:
        return attachments, notes
    for config in [PurePath(path) for path in attachments]:
        if config.match(f"draft/*/{CONFIG}") or str(config) == MODEL_CONFIG:
            folder = f"{config.parent}/"
            paths = [path for path in attachments if path.startswith(folder)]
            files = {path.removeprefix(folder): attachments.pop(path) for path in paths}
            files, lacks = _complete(files, config.parts[0], case)
            attachments |= _under(str(config.parent), files)
            notes += lacks
    return attachments, notes


def _complete(files: Files, role: str, case: Case) -> tuple[Files, list[str]]:
    params = case.params if role == "model" else {}
    return complete(
        files,
        role,
        code=_trusts_code(case),
        chat=bool(params.get("images")) and f"{ENGINE_ARGS}chat_template" not in params,
        method=str(params.get(f"{ENGINE_ARGS}quantization", "")),
    )


def _model_files(case: Case) -> Files:
    return small_files(case.params["model"], case.base, _trusts_code(case), _revision(case))


def _under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": data for name, data in files.items()}


def _trusts_code(case: Case) -> bool:
    return case.params.get(f"{ENGINE_ARGS}trust_remote_code") is True


def _revision(case: Case) -> str | None:
    revision = case.params.get(f"{ENGINE_ARGS}revision")
    return None if revision is None else str(revision)
