"""`pave replay`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from pave_core.commands.options import AsJson
from pave_core.errors import PaveError
from pave_nodes.clients import replay as replaying
from pave_nodes.clients.client import connect
from pave_nodes.commands import Namespace

app = typer.Typer(add_completion=False)


@app.command()
def replay(
    episode: Annotated[Path, typer.Argument(help="An episode's bag, or the start of its id.")],
    speed: Annotated[float, typer.Option(min=0.01, max=1, help="A share of the recorded speed.")] = 0.25,
    bags: Annotated[Path, typer.Option(help="Where to look for an id.")] = Path("bags"),
    mix_platforms: Annotated[bool, typer.Option("--mix-platforms", help="Replay the twin's on hardware.")] = False,
    namespace: Namespace = "",
    as_json: AsJson = False,
) -> None:
    """Send a demonstration through the guard and the driver of an armed robot."""
    if not 0 < speed <= 1:
        raise PaveError(f"--speed {speed} is not a share of the recorded speed")
    start = str(episode)[:8]
    named = [bag for bag in sorted(bags.glob("*Z_*")) if bag.name.partition("_")[2].startswith(start)]
    bag = named[0] if len(named) == 1 and not episode.exists() else episode
    recorded = replaying.read_episode(bag)
    with connect("pave_replay", namespace) as client:
        client.wait_for_nodes()
        (profile, platform, _), _ = client.describe()
        if recorded.facts.platform != platform and not mix_platforms:
            raise PaveError(
                f"{bag}: a {recorded.facts.platform} episode; give --mix-platforms to replay it on {platform}"
            )
        try:
            result = replaying.replay(client, profile, recorded, speed)
        except KeyboardInterrupt:
            client.call("stop", cause="the replay was interrupted")
            raise typer.Exit(130) from None
        except PaveError as error:
            raise PaveError(f"{bag}: {error}") from None
    words = (
        f"Replayed {result.frames} frames in {result.duration_s:.1f} s. "
        f"The guard clipped {result.clipped_ticks} ticks; "
        f"the arms were at most {result.tracking_error_rad:.3f} rad from their command."
    )
    print(result.model_dump_json() if as_json else words)
