"""The web page: a Gradio server with a page of our own, so that no upload passes through Gradio's file cache."""

import os
from pathlib import Path

import medvqa
from medvqa.inference.startup import gc_paused

LOOPBACK = "127.0.0.1"


def serve(
    model_path: Path | None = None,
    device: str = "auto",
    host: str | None = None,
    port: int | None = None,
    cases: Path | None = None,
    password: str | None = None,
) -> None:
    """Serve until interrupted. Only `host`, or running as a Space, opens the page to other machines."""
    on_space = bool(os.environ.get("SPACE_ID"))
    if os.environ.get("SPACES_ZERO_GPU"):
        _start_on_zero_gpu()
        device = "cpu"

    host = host or ("0.0.0.0" if on_space else LOOPBACK)
    with gc_paused():
        from medvqa.teaching.cases import load_cases
        from medvqa.ui.server import build_server, launch

        teaching = load_cases(cases)
        server = build_server(
            medvqa.load(model_path, device), teaching, host=host, password=password, on_space=on_space
        )
    print(f"medvqa is at {launch(server, host, port)} (Ctrl+C stops it)", flush=True)
    server.get_blocks().block_thread()


def _start_on_zero_gpu() -> None:
    """ZeroGPU starts only if a GPU function is declared. None is called: the CPU answers, and spends no quota."""
    import spaces

    spaces.GPU(lambda: None)
