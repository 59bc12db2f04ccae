"""The artifacts in which earlier workflow runs left their results, through GitHub's REST API."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from harness.ci.baselines import stored_file
from harness.ci.github.runner import variable
from harness.ci.stage import Lane
from harness.errors import MachineFault

_PAGE, _PAGES = 100, 10
_RETRY = Retry(3, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))


def artifact_name(key: str, commit: str) -> str:
    """It holds that commit's part of a store."""
    return f"{key}-run-{commit}"


class EarlierRuns:
    """Asks once for each commit, however many lanes there are."""

    def __init__(self, key: str, scratch: Path) -> None:
        self._key, self._scratch = key, scratch
        self._url = f"{variable('GITHUB_API_URL')}/repos/{variable('GITHUB_REPOSITORY')}/actions"
        self._listed: dict[str, list[dict[str, Any]]] = {}
        self._archives: dict[int, bytes] = {}
        self._session = requests.Session()
        self._session.mount(self._url, HTTPAdapter(max_retries=_RETRY))
        # requests leaves this out when a download is redirected to the storage's host.
        self._session.headers["Authorization"] = f"Bearer {variable('GITHUB_TOKEN')}"
        self._session.headers["Accept"] = "application/vnd.github+json"

    def runs(self, lane: Lane, commit: str) -> Iterator[Path]:
        if commit not in self._listed:
            self._listed[commit] = sorted(self._list(commit), key=lambda each: -each["id"])
        for artifact in self._listed[commit]:
            if not artifact["expired"] and (archive := self._download(artifact["id"])):
                try:
                    with zipfile.ZipFile(io.BytesIO(archive)) as files:
                        member = stored_file(Path(), lane, commit).as_posix()
                        if member in files.namelist():
                            yield Path(files.extract(member, self._scratch))
                except zipfile.BadZipFile as error:
                    raise MachineFault(f"{artifact['name']} arrived damaged: {error}") from error

    def why_none(self, commit: str) -> str:
        if variable("GITHUB_EVENT_NAME") != "pull_request":
            return ""
        listed = self._listed.get(commit, [])
        if listed and all(artifact["expired"] for artifact in listed):
            return "Its artifact has expired, so merge or rebase onto a newer commit."
        return "If its workflow is still running, re-run all jobs later; or else merge or rebase."

    def _list(self, commit: str) -> Iterator[dict[str, Any]]:
        """Anyone's pull request can upload an artifact of that name, so its origin is checked."""
        for page in range(1, _PAGES + 1):
            query = f"name={artifact_name(self._key, commit)}&per_page={_PAGE}&page={page}"
            artifacts = self._get(f"artifacts?{query}").json()["artifacts"]
            for artifact in artifacts:
                run = artifact.get("workflow_run") or {}
                origin = (run.get("head_sha"), str(run.get("head_repository_id")))
                if origin == (commit, variable("GITHUB_REPOSITORY_ID")):
                    yield artifact
            if len(artifacts) < _PAGE:
                return

    def _download(self, artifact: int) -> bytes:
        """Nothing, if it has gone since it was listed."""
        if artifact not in self._archives:
            answer = self._get(f"artifacts/{artifact}/zip", 404, 410)
            self._archives[artifact] = answer.content if answer.ok else b""
        return self._archives[artifact]

    def _get(self, path: str, *expected: int) -> requests.Response:
        try:
            answer = self._session.get(f"{self._url}/{path}", timeout=120)
        except requests.RequestException as error:
            # Not its message, which may hold a signed address.
            raise MachineFault(
                f"cannot get {path} from GitHub ({type(error).__name__}); re-run the job"
            ) from error
        if not answer.ok and answer.status_code not in expected:
            raise MachineFault(
                f"GitHub answered {answer.status_code} for {path}. Check that the job has the "
                "permission `actions: read`, or re-run it if the rate limit was reached."
            )
        return answer
