"""The review page's routes. Its edits are those of `pave dataset edit`, and go into the same log."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Annotated, Literal, get_args

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from pave_console.page.hosting import image_response, page_app
from pave_core.errors import InvalidFrameError, PaveError
from pave_core.io.files import Model
from pave_core.io.sheets import Row
from pave_train.data import edit_log
from pave_train.data.curate.edit_requests import plan_edits, plan_undo
from pave_train.data.dataset import Dataset, Episode, open_dataset
from pave_train.data.edits import Cause, Change, Edit
from pave_train.review.catalogue import Catalogue
from pave_train.review.episodes import Json, RoundLabels, RoundPredictions, details, summary
from pave_train.workspace.folders import Workspace

Column = Literal["outcome", "corrections", "trim", "mask", "exclude", "cause", "spill", "reset", "reason"]


class EditRequest(Model):
    """Either rows of edits, as in the CSV of `pave dataset edit`, which are all saved or all refused; or one undo."""

    as_of: int
    """The number of the episode's last edit that the page has seen."""
    rows: tuple[dict[Column, Annotated[str, Field(max_length=1000)]], ...] = ()
    undo: int | None = None
    """The number of the edit to take back."""


def _workspace_of(path: Path) -> Workspace | None:
    """Return the workspace that a folder is, or whose dataset it is. Return None for any other folder."""
    if path.name == "dataset" and (path.parent / "rounds").is_dir():
        return Workspace(path.parent)
    return Workspace(path) if (path / "dataset").is_dir() else None


def _requests(dataset: Dataset, episode_id: str, request: EditRequest) -> list[edit_log.Request]:
    """Plan what the page asks for. A note that comes with no change is logged by itself, so that it is not lost."""
    if request.undo is not None:
        if request.rows:
            raise PaveError("Not saved: an undo goes without rows")
        return [plan_undo(dataset, request.undo, episode_id=episode_id)]
    rows = [{str(name): text.strip() for name, text in row.items() if text.strip()} for row in request.rows]
    planned = plan_edits(dataset, [Row("Not saved", cells | {"episode": episode_id}) for cells in rows])
    notes = dict.fromkeys(cells["reason"] for cells in rows if "reason" in cells)
    return planned or [edit_log.Request(episode_id, Change(), note) for note in notes]


def review_app(path: Path) -> FastAPI:
    """Make the review's web app for a workspace, or for a dataset alone, which has no labels to show."""
    workspace = _workspace_of(path)
    folder = workspace.dataset if workspace else path
    stored = {episode.path.stem: episode.unedited() for episode in open_dataset(folder)}
    app = page_app(Path(__file__).parent / "static" / "review.html")
    labels = RoundLabels(workspace)
    predictions = RoundPredictions(workspace)
    editing = threading.Lock()

    def list_row(episode: Episode) -> Json:
        return summary(episode, labels) | {"predicted": episode.facts.id in predictions.episode_ids}

    catalogue = Catalogue(folder, list_row)

    @app.exception_handler(PaveError)
    @app.exception_handler(OSError)
    def refused(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    def find(dataset: Dataset, episode_id: str) -> Episode:
        for episode in dataset:
            if episode.path.stem == episode_id:
                stored[episode_id] = episode.unedited()
                return episode
        raise PaveError(f"{folder}: has no episode {episode_id}")

    def log_of(episode_id: str) -> list[Edit]:
        return [edit for edit in edit_log.read_edits(folder) if edit.episode_id == episode_id]

    @app.get("/episodes")
    def episodes() -> Response:
        dataset = catalogue.open()
        unreadable = labels.unreadable + predictions.unreadable
        rows = catalogue.rows(dataset, unreadable)
        listing = {
            "name": path.resolve().name,
            "cameras": list(dataset.profile.cameras),
            "causes": get_args(Cause),
            "episodes": sorted(rows, key=lambda row: (row["round"], row["bag"])),
            "unreadable": unreadable,
        }
        return JSONResponse(listing)

    @app.get("/episodes/{episode_id}")
    def episode(episode_id: str) -> Json:
        # Read the log first, so that an edit made in between gets the page's next save refused instead of going unseen.
        log = log_of(episode_id)
        found = find(catalogue.open(), episode_id)
        return details(found, labels, log) | {"predictions": predictions.of(found)}

    @app.post("/episodes/{episode_id}")
    def edit(episode_id: str, request: EditRequest) -> Json:
        with editing:
            dataset = catalogue.open()
            find(dataset, episode_id)
            if any(each.number > request.as_of for each in log_of(episode_id)):
                raise PaveError("Not saved: the episode has been edited elsewhere meanwhile")
            requests = _requests(dataset, episode_id, request)
            if requests:
                edit_log.add_edits(folder, requests)
        return episode(episode_id)

    @app.get("/episodes/{episode_id}/image")
    def image(episode_id: str, camera: str, frame: int) -> Response:
        own = stored.get(episode_id) or find(catalogue.open(), episode_id).unedited()
        if not 0 <= frame < len(own):
            raise PaveError(f"episode {episode_id} has no frame {frame}")
        try:
            return image_response(own.image_bytes(camera, frame))
        except InvalidFrameError:
            return image_response(None)

    return app
