"""`cad review`."""

import typer

app = typer.Typer()
