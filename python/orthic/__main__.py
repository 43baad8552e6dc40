"""`python -m orthic` is the `orthic` command."""

from ._command import main

main()
