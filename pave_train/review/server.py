"""The review page's routes. Its edits are those of `pave dataset edit`, and go into the same log."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Annotated, Literal, get_args

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from pave_console.serving import image_response, page_app
from pave_core.errors import InvalidFrameError, PaveError, noting
from pave_core.files import Model
from pave_core.sheets import Row
from pave_train.data.dataset import Episode, open_dataset
from pave_train.data.edit_log import add_edits, read_edits
from pave_train.data.editing import plan_edits
from pave_train.data.edits import Cause
from pave_train.review.episodes import Json, RoundLabels, RoundPredictions, details, summary
from pave_train.workspace import Workspace

Column = Literal["outcome", "corrections", "trim", "mask", "exclude", "cause", "spill", "reset", "reason"]


class EditRequest(Model):
    """Rows of an edit sheet, which are all saved or all refused."""

    as_of: int
    """The number of the episode's last edit that the page has seen."""
    rows: list[dict[Column, Annotated[str, Field(max_length=1000)]]]


def _workspace_of(path: Path) -> Workspace | None:
    """The workspace that a folder is, or is the dataset of."""
    if path.name == "dataset" and (path.parent / "rounds").is_dir():
        return Workspace(path.parent)
    return Workspace(path) if (path / "dataset").is_dir() else None


def review_app(path: Path) -> FastAPI:
    """For a workspace, or a dataset alone, which has no labels to show."""
    workspace = _workspace_of(path)
    folder = workspace.dataset if workspace else path
    stored = {episode.path.stem: episode.unedited() for episode in open_dataset(folder)}
    app = page_app(Path(__file__).parent / "static" / "review.html")
    labels, editing = RoundLabels(workspace), threading.Lock()
    predictions = RoundPredictions(workspace)

    @app.exception_handler(PaveError)
    @app.exception_handler(OSError)
    def refused(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    def find(episode_id: str) -> Episode:
        if found := [episode for episode in open_dataset(folder) if episode.path.stem == episode_id]:
            stored[episode_id] = found[0].unedited()
            return found[0]
        raise PaveError(f"{folder}: has no episode {episode_id}")

    @app.get("/episodes")
    def episodes() -> Json:
        dataset, rows, unreadable = open_dataset(folder), [], labels.unreadable + predictions.unreadable
        for episode in dataset:
            with noting(unreadable):
                rows.append(summary(episode) | {"predicted": episode.facts.id in predictions.episode_ids})
        return {
            "name": path.resolve().name,
            "cameras": list(dataset.profile.cameras),
            "causes": get_args(Cause),
            "episodes": sorted(rows, key=lambda row: (row["round"], row["bag"])),
            "unreadable": unreadable,
        }

    @app.get("/episodes/{episode_id}")
    def episode(episode_id: str) -> Json:
        found = find(episode_id)
        log = [edit for edit in read_edits(folder) if edit.episode_id == episode_id]
        return details(found, labels, log) | {"predictions": predictions.of(found)}

    @app.post("/episodes/{episode_id}")
    def edit(episode_id: str, request: EditRequest) -> Json:
        named = {"episode": find(episode_id).facts.id}
        rows = [{str(name): text.strip() for name, text in row.items() if text.strip()} | named for row in request.rows]
        with editing:
            if any(each.episode_id == episode_id and each.number > request.as_of for each in read_edits(folder)):
                raise PaveError("the episode has been edited elsewhere meanwhile; load the page again")
            if requests := plan_edits(open_dataset(folder), [Row("Not saved", cells) for cells in rows]):
                add_edits(folder, requests)
        return episode(episode_id)

    @app.get("/episodes/{episode_id}/image")
    def image(episode_id: str, camera: str, frame: int) -> Response:
        own = stored.get(episode_id) or find(episode_id).unedited()
        if not 0 <= frame < len(own):
            raise PaveError(f"episode {episode_id} has no frame {frame}")
        try:
            return image_response(own.image_bytes(camera, frame))
        except InvalidFrameError:
            return image_response(None)

    return app
