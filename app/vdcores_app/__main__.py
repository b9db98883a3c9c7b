"""`python -m vdcores_app` is the `vdcores` command."""

from vdcores_app.cli import main

main()
